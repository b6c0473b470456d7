"""Draw progress bars."""

from typing import TYPE_CHECKING

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from kubereduce.status import Status

if TYPE_CHECKING:
    from kubereduce.diagnosis.estimate import Estimate


class Bars:
    def __init__(self) -> None:
        self._spinner = Spinner("dots")
        self._live = Live(
            console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False
        )
        self._live.start()

    def show(self, headline: str, status: Status, estimate: Estimate | None) -> None:
        table = Table.grid(padding=(0, 2))
        for name, tally in (("map", status.maps), ("reduce", status.reduces)):
            if tally.total:
                running = f"{tally.running} running" if tally.running else ""
                share = estimate.share if estimate and estimate.phase == name else 0
                bar = ProgressBar(tally.total, max(tally.done, share * tally.total), width=36)
                table.add_row(f"  {name}", bar, str(tally), running)
        # The title is a Text, since Rich would read a plain string as markup.
        title = Text.assemble((headline, "bold"), "  ", (status.duration, "dim"))
        self._spinner.update(text=title)
        speed = [Text(f"  {estimate.phase} {estimate}")] if estimate else []
        self._live.update(Group(title if status.finished else self._spinner, table, *speed))

    def print(self, text: str) -> None:
        self._live.console.print(Text(text), soft_wrap=True)

    def close(self) -> None:
        self._live.stop()
