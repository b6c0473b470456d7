"""Making a job's files the folder's content, in steps that may be cut short and run again.

A job first claims the folder, and withdraws if anyone else has. Once it is sure of being alone it
writes a journal of all it will do. From then on the commit is decided: whoever finds the journal,
be it the next attempt or a cleanup, carries it out.
"""

import sys
from contextlib import suppress
from pathlib import PurePosixPath

from kubereduce.errors import JobError, KubereduceError, MissingObjectError
from kubereduce.output.documents import Document, load_if_present, save
from kubereduce.output.layout import SUCCESS, Layout
from kubereduce.output.rules import check_free, check_unclaimed, success_version
from kubereduce.output.scratch import check_open, delete_scratch, is_closed, release, remove_scratch
from kubereduce.output.success import Success, read_success
from kubereduce.storage import join
from kubereduce.storage.ahead import map_ahead, together


class Move(Document):
    source: str
    name: str
    size: int


class Journal(Document):
    moves: list[Move]
    stale: list[str]
    success: Success
    replaces: str | None


class LostFileError(JobError):
    def __init__(self, source: str) -> None:
        super().__init__(f"{source} is missing or damaged, so the output cannot be committed")
        self.path = source


def publish(
    layout: Layout, moves: list[Move], success: Success, overwrite: bool, replaces: str | None
) -> None:
    """`replaces` is the version that `_SUCCESS` had when the job began."""
    try:
        check_open(layout)
        layout.store.write(layout.claim, b"")
        check_unclaimed(layout.output, layout.uid)
        _check_unchanged(layout, success_version(layout.output), replaces)
        found, sizes = together(
            lambda: check_free(layout.output, overwrite), lambda: _sizes(layout)
        )
        _check_moves(layout, moves, sizes, found.others)
    except JobError:
        # An attempt that was given up for lost may get here after its successor.
        if resume(layout):
            return
        layout.store.delete([layout.claim])
        raise
    stale = sorted(found.earlier - {move.name for move in moves})
    journal = Journal(moves=moves, stale=stale, success=success, replaces=replaces)
    save(layout.journal, journal)
    _carry_out(layout, journal)


def resume(layout: Layout) -> bool:
    """Finish the job's commit if it was decided, and say whether it was."""
    if _has_succeeded(layout):
        _tidy(layout)
    elif journal := load_if_present(layout.journal, Journal):
        _carry_out(layout, journal)
    else:
        return False
    return True


def clean_up(layout: Layout) -> None:
    """Leave no scratch data of a job that will not go on, and no half-replaced output."""
    with suppress(JobError):
        resume(layout)
    remove_scratch(layout)


def _has_succeeded(layout: Layout) -> bool:
    success = read_success(layout.output)
    return success is not None and success.uid == layout.uid


def _check_unchanged(layout: Layout, version: str | None, replaces: str | None) -> None:
    if version != replaces:
        raise JobError(f"another job wrote {layout.output} while this one ran")


def _sizes(layout: Layout) -> dict[str, int]:
    return {entry.path: entry.size for entry in layout.store.walk(layout.scratch)}


def _check_moves(
    layout: Layout, moves: list[Move], sizes: dict[str, int], others: set[str]
) -> None:
    for move in moves:
        if sizes.get(move.source) != move.size:
            raise LostFileError(move.source)
        if move.name in others:
            raise JobError(f"{join(layout.output, move.name)} exists, and no earlier job wrote it")


def _carry_out(layout: Layout, journal: Journal) -> None:
    """An attempt may sleep through its successor, or a later job, so it looks before each harm."""
    try:
        check_open(layout)
        if version := success_version(layout.output):
            _check_unchanged(layout, version, journal.replaces)
            layout.store.delete([join(layout.output, SUCCESS)])
    except JobError:
        _tidy(layout)
        if _has_succeeded(layout):
            return
        raise
    _remove(layout, journal.stale)
    try:
        for _ in map_ahead(lambda move: _promote(layout, move), journal.moves):
            pass
    except LostFileError:
        if not (is_closed(layout) or success_version(layout.output)):
            _remove(layout, [move.name for move in journal.moves])
            layout.store.delete([layout.journal, layout.claim])
        raise
    if not success_version(layout.output):
        save(join(layout.output, SUCCESS), journal.success, indent=2)
    _tidy(layout)


def _tidy(layout: Layout) -> None:
    release(layout)
    try:
        delete_scratch(layout)
    except KubereduceError as error:  # The output is complete, so this is no failure.
        print(f"Scratch data is left for `kubereduce clean`: {error}", file=sys.stderr)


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
