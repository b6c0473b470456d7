"""Record signs of life for the watchdog that ends a stuck task."""

from operator import length_hint

_beats = 0
_watched: dict[str, object] = {}


def beat() -> None:
    global _beats
    _beats += 1


def watch(role: str, changing: object) -> None:
    """Count a change in the length of a list or its iterator as progress.

    This is how hot loops report each record without spending anything on it.
    """
    _watched[role] = changing
    beat()


def reading() -> tuple[int, ...]:
    """Return a value that differs from the last reading if there has been progress since."""
    return (_beats, *map(length_hint, list(_watched.values())))
