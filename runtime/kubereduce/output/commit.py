"""Making a job's files the folder's content, in steps that may be cut short and run again.

A job first claims the folder, and withdraws if anyone else has. Once it is sure of being alone it
writes a journal of all it will do. From then on the commit is decided: whoever finds the journal,
be it the next attempt or a cleanup, carries it out.
"""

import re
from pathlib import PurePosixPath

from kubereduce.errors import JobError, MissingObjectError
from kubereduce.output.documents import Document, load_if_present, save
from kubereduce.output.layout import CLAIMS, SUCCESS, TEMPORARY, Layout
from kubereduce.output.rules import check_free, check_unclaimed, files_in, success_version
from kubereduce.output.success import Success, read_success
from kubereduce.storage import join, store_for
from kubereduce.storage.ahead import map_ahead

_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Move(Document):
    source: str
    name: str
    size: int


class Journal(Document):
    moves: list[Move]
    stale: list[str]
    success: Success


class LostFileError(JobError):
    def __init__(self, source: str) -> None:
        super().__init__(f"{source} is missing or damaged, so the output cannot be committed")
        self.path = source


def publish(
    layout: Layout, moves: list[Move], success: Success, overwrite: bool, replaces: str | None
) -> None:
    """`replaces` is the version that `_SUCCESS` had when the job began."""
    layout.store.write(layout.claim, b"")
    try:
        _check_alone(layout, replaces)
        earlier = check_free(layout.output, overwrite)
        _check_moves(layout, moves, earlier)
    except JobError:
        # An attempt that was given up for lost may get here after its successor.
        if resume(layout):
            return
        layout.store.delete([layout.claim])
        raise
    stale = sorted(set(earlier) - {move.name for move in moves})
    journal = Journal(moves=moves, stale=stale, success=success)
    save(layout.journal, journal)
    _carry_out(layout, journal)


def resume(layout: Layout) -> bool:
    """Finish the job's commit if it was decided, and say whether it was."""
    success = read_success(layout.output)
    if success and success.uid == layout.uid:
        remove_scratch(layout)
    elif journal := load_if_present(layout.journal, Journal):
        _carry_out(layout, journal)
    else:
        return False
    return True


def clean_up(layout: Layout) -> None:
    """Leave no scratch data of a job that will not go on, and no half-replaced output."""
    try:
        if resume(layout):
            return
    except LostFileError:
        pass
    remove_scratch(layout)


def jobs_with_scratch(output: str) -> list[Layout]:
    """Known by their uids, since Hadoop and Spark keep a `_temporary` folder too."""
    folders = (join(output, TEMPORARY), join(output, CLAIMS))
    names = {name for folder in folders for name in store_for(output).children(folder)}
    return [Layout(output, name) for name in sorted(names) if _UID.fullmatch(name)]


def remove_scratch(layout: Layout) -> None:
    # In this order, so that a journal is never found without its claim.
    layout.store.delete([layout.journal])
    layout.store.delete([layout.claim])
    if layout.store.children(layout.history):
        layout.store.write(layout.closed, b"")
    layout.store.delete_folder(layout.scratch)
    layout.store.prune([join(layout.output, CLAIMS), join(layout.output, TEMPORARY)])


def _check_alone(layout: Layout, replaces: str | None) -> None:
    check_unclaimed(layout.output, layout.uid)
    if success_version(layout.output) != replaces:
        raise JobError(f"another job wrote {layout.output} while this one ran")


def _check_moves(layout: Layout, moves: list[Move], earlier: list[str]) -> None:
    sizes = {entry.path: entry.size for entry in layout.store.walk(layout.scratch)}
    others = set(files_in(layout.output)) - set(earlier)
    for move in moves:
        if sizes.get(move.source) != move.size:
            raise LostFileError(move.source)
        if move.name in others:
            raise JobError(f"{join(layout.output, move.name)} exists, and no earlier job wrote it")


def _carry_out(layout: Layout, journal: Journal) -> None:
    layout.store.delete([join(layout.output, SUCCESS)])
    _remove(layout, journal.stale)
    try:
        for _ in map_ahead(lambda move: _promote(layout, move), journal.moves):
            pass
    except LostFileError:
        if layout.store.stat(layout.journal):
            _remove(layout, [move.name for move in journal.moves])
            layout.store.delete([layout.journal, layout.claim])
        raise
    save(join(layout.output, SUCCESS), journal.success, indent=2)
    remove_scratch(layout)


def _promote(layout: Layout, move: Move) -> None:
    target = join(layout.output, move.name)
    try:
        layout.store.promote(move.source, target, move.size)
    except MissingObjectError:
        # An earlier attempt may have moved it.
        if (promoted := layout.store.stat(target)) is None or promoted.size != move.size:
            raise LostFileError(move.source) from None


def _remove(layout: Layout, names: list[str]) -> None:
    layout.store.delete(join(layout.output, name) for name in names)
    folders = {str(folder) for name in names for folder in PurePosixPath(name).parents[:-1]}
    layout.store.prune(join(layout.output, folder) for folder in folders)
