"""Write requirements.lock, which pins each package to the version in this environment.

Run it with the Python of `.venv/`, and then run the tests. `make env` installs the same versions.
"""

from importlib import metadata
from pathlib import Path

# These are the tools that install packages, and this project itself.
UNPINNED = {"pip", "setuptools", "wheel", "surrogatelib"}


def main() -> None:
    """Pin every installed package but those in `UNPINNED`."""
    versions = {}
    for package in metadata.distributions():
        name = package.name.lower().replace("_", "-")
        # Drop a local version label, such as +cpu, since it names a build that only one index has.
        versions[name] = package.version.partition("+")[0]
    pins = [f"{name}=={versions[name]}" for name in sorted(versions.keys() - UNPINNED)]
    heading = "# Made by scripts/make_lock.py. `make env` gives it to pip as constraints."
    lock = Path(__file__).parents[1] / "requirements.lock"
    lock.write_text("\n".join([heading, *pins]) + "\n")


if __name__ == "__main__":
    main()
