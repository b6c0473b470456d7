"""Print messages for the user on standard error."""

import re
import sys

# All control characters but tab and newline, and those that turn the text's direction.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Escape control characters, since a terminal would obey those in a key or a message."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str) -> None:
    sys.stderr.write(printable(text) + "\n")
    sys.stderr.flush()
