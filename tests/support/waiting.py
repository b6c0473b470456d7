"""Wait for a condition, never for a fixed time."""

import time


def wait_for(condition, what=None, *, timeout=60, interval=0.05):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what or condition.__name__}")
        time.sleep(interval)
    return value
