"""The installed command, and what it leaves in a folder."""

import sys
from pathlib import Path

KUBEREDUCE = Path(sys.executable).with_name("kubereduce")


def parts_in(folder):
    return {part.name: part.read_bytes() for part in folder.glob("part-*")}
