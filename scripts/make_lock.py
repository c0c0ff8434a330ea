"""Write requirements.lock from the packages of this environment."""

from importlib import metadata
from pathlib import Path

UNPINNED = {"pip", "setuptools", "wheel", "surrogatelib"}


def main() -> None:
    found = {each.name.lower().replace("_", "-"): each.version for each in metadata.distributions()}
    # A local part, such as +cpu, names a build that only one index has.
    pins = [f"{name}=={found[name].partition('+')[0]}" for name in sorted(found.keys() - UNPINNED)]
    lines = ["# Made by scripts/make_lock.py. `make env` gives it to pip as constraints.", *pins]
    (Path(__file__).parents[1] / "requirements.lock").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
