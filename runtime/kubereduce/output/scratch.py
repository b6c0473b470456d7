"""Finding the scratch data of jobs, and giving it up."""

import re
from itertools import chain

from kubereduce.errors import JobError
from kubereduce.output.layout import CLAIMS, TEMPORARY, Layout
from kubereduce.storage import join, store_for
from kubereduce.storage.ahead import map_ahead

_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def jobs_with_scratch(output: str) -> list[Layout]:
    """Known by their uids, since Hadoop and Spark keep a `_temporary` folder too."""
    folders = (join(output, TEMPORARY), join(output, CLAIMS))
    names = set(chain.from_iterable(map_ahead(store_for(output).children, folders)))
    return [Layout(output, name) for name in sorted(names) if _UID.fullmatch(name)]


def remove_scratch(layout: Layout) -> None:
    release(layout)
    delete_scratch(layout)


def release(layout: Layout) -> None:
    """In this order, so that late attempts are warned first and no journal is without its claim."""
    if layout.store.children(layout.history):
        layout.store.write(layout.closed, b"")
    layout.store.delete([layout.journal])
    layout.store.delete([layout.claim])


def delete_scratch(layout: Layout) -> None:
    layout.store.delete_folder(layout.scratch)
    layout.store.prune([join(layout.output, CLAIMS), join(layout.output, TEMPORARY)])


def is_closed(layout: Layout) -> bool:
    return layout.store.stat(layout.closed) is not None


def check_open(layout: Layout) -> None:
    """An attempt that outlives its job must leave no scratch data behind."""
    if is_closed(layout):
        delete_scratch(layout)
        raise JobError("the job has ended, or `kubereduce clean` removed its scratch data")
