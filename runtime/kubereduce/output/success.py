"""`_SUCCESS`: an output is complete exactly when it has one."""

from pydantic import ValidationError

from kubereduce.counters import Counters
from kubereduce.output.documents import Document, load_if_present
from kubereduce.output.layout import FORMAT_VERSION, SUCCESS
from kubereduce.storage import join


class Success(Document):
    format_version: int = FORMAT_VERSION
    job: str
    uid: str
    # Relative to the output folder, in name order.
    files: list[str]
    counters: Counters


def read_success(folder: str) -> Success | None:
    """None also for another tool's `_SUCCESS`, such as Hadoop's empty one."""
    try:
        return load_if_present(join(folder, SUCCESS), Success)
    except ValidationError:
        return None
