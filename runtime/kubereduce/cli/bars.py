"""Draw progress bars."""

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from kubereduce.status import Status


class Bars:
    def __init__(self) -> None:
        self._spinner = Spinner("dots")
        self._live = Live(
            console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False
        )
        self._live.start()

    def show(self, headline: str, status: Status) -> None:
        table = Table.grid(padding=(0, 2))
        for name, tally in (("  map", status.maps), ("  reduce", status.reduces)):
            if tally.total:
                running = f"{tally.running} running" if tally.running else ""
                table.add_row(
                    name, ProgressBar(tally.total, tally.done, width=36), str(tally), running
                )
        # The title is a Text, since Rich would read a plain string as markup.
        title = Text.assemble((headline, "bold"), "  ", (status.columns.duration, "dim"))
        self._spinner.update(text=title)
        self._live.update(Group(title if status.finished else self._spinner, table))

    def print(self, text: str) -> None:
        self._live.console.print(Text(text), soft_wrap=True)

    def close(self) -> None:
        self._live.stop()
