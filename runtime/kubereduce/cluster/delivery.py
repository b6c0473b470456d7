"""Bringing a submitted job's output to a folder on this machine, by the rules of a commit."""

from dataclasses import dataclass
from typing import Self

from kubereduce.cluster.transfer import Copy, copies_of, transfer
from kubereduce.errors import JobError
from kubereduce.output.commit import Move, clean_up, publish
from kubereduce.output.layout import HISTORY, SUCCESS, Layout
from kubereduce.output.rules import check_free, success_version
from kubereduce.output.success import read_success
from kubereduce.storage import join


@dataclass(frozen=True)
class Delivery:
    folder: str
    overwrite: bool
    # The version of `_SUCCESS` there when the job was submitted.
    replaces: str | None

    @classmethod
    def reserve(cls, folder: str, overwrite: bool) -> Self:
        check_free(folder, overwrite)
        return cls(folder, overwrite, success_version(folder))

    def make(self, source: str) -> None:
        success = read_success(source)
        if success is None:
            raise JobError(f"the output {source} is gone")
        layout = Layout(self.folder, success.uid)
        copies, moves = [], []
        for each in copies_of(source, self.folder):
            name = each.target.removeprefix(join(self.folder, ""))
            if name == SUCCESS or each.target == layout.closed:
                continue  # The commit here writes these itself.
            if name.startswith(f"{HISTORY}/"):
                copies.append(each)
            else:
                arriving = join(layout.scratch, "download", name)
                copies.append(Copy(each.source, arriving))
                moves.append(Move(source=arriving, name=name, size=each.source.size))
        try:
            transfer(copies)
            publish(layout, moves, success, self.overwrite, self.replaces)
        except BaseException:
            clean_up(layout)
            raise
