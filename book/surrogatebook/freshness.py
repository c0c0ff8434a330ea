"""List the records whose code has changed since their run: `python -m surrogatebook.freshness`.

Such a record is *stale*. It may still be right, but only running it again would show that. So it
must be made again, or have a file `stale.txt` that says why it has not been.
"""

import json
import sys

from surrogatebook.fingerprints import fingerprint
from surrogatebook.records import CODE_FILE, checkout, read_record, recorded_names, results_folder

REASON_FILE = "stale.txt"  # in the record's folder, so that a new run removes it
_FILES_NAMED = 3


def changed_files(name: str) -> list[str] | None:
    """The files that a record's run used, and that now differ or are gone.

    Returns:
        Their paths from the top of the checkout, or None if the record has no fingerprints.
    """
    code_file = results_folder() / name / CODE_FILE
    if not code_file.exists():
        return None
    changed = []
    for file, recorded in json.loads(code_file.read_text(encoding="utf-8")).items():
        path = checkout() / file
        if not path.exists() or fingerprint(path) != recorded:
            changed.append(file)
    return changed


def why_stale(name: str) -> str:
    """What has changed since a record was made. It is empty if nothing has."""
    changed = changed_files(name)
    if changed is None:
        return "it has no fingerprints of its code"
    named = ", ".join(changed[:_FILES_NAMED])
    if len(changed) > _FILES_NAMED:
        named += f" and {len(changed) - _FILES_NAMED} more"
    return f"changed: {named}" if changed else ""


def stated_reason(name: str) -> str:
    """Why a stale record has been kept. It is empty if nobody has said."""
    path = results_folder() / name / REASON_FILE
    return " ".join(path.read_text(encoding="utf-8").split()) if path.exists() else ""


def main() -> int:
    """Print each stale record, and return the exit status: 1 if any is kept with no reason."""
    changes = {name: why_stale(name) for name in recorded_names()}
    stale = [name for name, change in changes.items() if change]
    unexplained = [name for name in stale if not stated_reason(name)]
    for name in stale:
        run = read_record(name).run
        print(f"{name} (commit {run['commit']}): {changes[name]}")
        print(f"    {stated_reason(name) or 'NO REASON IS STATED.'}")
        print(f"    {run['command']}")
    print(f"{len(stale)} of {len(changes)} records are stale, {len(unexplained)} with no reason.")
    if unexplained:
        print(f"Run each again, or say why not in book/results/NAME/{REASON_FILE}.")
    return 1 if unexplained else 0


if __name__ == "__main__":
    sys.exit(main())
