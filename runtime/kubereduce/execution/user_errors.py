"""Tell the errors of a job's code from ours, and say where they happened."""

import contextlib
import importlib
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from kubereduce.errors import CodeError, KubereduceError, MisuseError

# A task's working folder has this name, by which tracebacks are shortened.
WORKING_FOLDER = "kubereduce-work"
_NOT_THE_JOBS = (
    f"{Path(__file__).parents[1]}/",
    "<frozen",
    contextlib.__file__,
    importlib.__file__,
)
_MAX_FRAMES = 8
_LONGEST_HEADLINE = 1000


class InputGuard[Item](Iterator[Item]):
    """This feeds the job's code, and remembers a failure that an `except` there may have swallowed.

    Otherwise input that broke off would look like input that had ended.
    """

    def __init__(self, items: Iterable[Item]) -> None:
        self._items = iter(items)
        self._error: Exception | None = None

    def __next__(self) -> Item:
        self.check()
        try:
            return next(self._items)
        except StopIteration:
            raise
        except Exception as error:
            self._error = error
            raise

    def fail(self, error: Exception) -> NoReturn:
        self._error = error
        raise error

    def check(self) -> None:
        if self._error:
            raise self._error


@contextlib.contextmanager
def user_code_errors[Item](
    place: Callable[[], str] = str, upstream: InputGuard[Item] | None = None
) -> Iterator[None]:
    try:
        yield
    except KubereduceError, KeyboardInterrupt, GeneratorExit:
        raise
    except BaseException as error:  # `sys.exit()` too: it must not pass for success.
        if upstream:
            upstream.check()
        raise CodeError(describe(error), place()) from error
    if upstream:
        upstream.check()


def describe(error: BaseException) -> str:
    """Return the exception, then the job's own frames with the innermost last."""
    if isinstance(error, RuntimeError) and isinstance(error.__cause__, StopIteration):
        error = error.__cause__
    frames = frames_of(traceback.extract_tb(error.__traceback__))
    if isinstance(error, SyntaxError) and error.filename:
        frames.append(f"  {_short(error.filename)}:{error.lineno}:  {(error.text or '').strip()}")
    if type(error) in (ModuleNotFoundError, FileNotFoundError):
        frames.append("A job has only its own code, its code.files and its code.requirements.")
    return "\n".join([headline(error), *frames])


def frames_of(stack: Iterable[traceback.FrameSummary]) -> list[str]:
    frames = [
        f"  {_short(frame.filename)}:{frame.lineno} in {frame.name}:  {(frame.line or '')[:200]}"
        for frame in stack
        if not frame.filename.startswith(_NOT_THE_JOBS)
    ]
    if len(frames) > _MAX_FRAMES:
        frames[_MAX_FRAMES // 2 : -_MAX_FRAMES // 2] = ["  ..."]
    return frames


def headline(error: object) -> str:
    if isinstance(error, MisuseError) or not isinstance(error, BaseException):
        return str(error)[:_LONGEST_HEADLINE]
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    return ": ".join(filter(None, (type(error).__name__, message)))[:_LONGEST_HEADLINE]


def _short(filename: str) -> str:
    """Name the file as its author knows it: from the job's folder, or from its package's."""
    for top in ("/site-packages/", f"/{WORKING_FOLDER}/"):
        filename = filename.rpartition(top)[2]
    return filename
