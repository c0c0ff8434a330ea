"""Messages for the user, which go to standard error so that the results stay clean."""

import sys


def say(message: str) -> None:
    """Tell the user, apart from the results."""
    print(message, file=sys.stderr)
