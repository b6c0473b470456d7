from itertools import count

import pytest

from tests.support.engine import new_job


@pytest.fixture
def run(tmp_path):
    """Runs a job, each time into a new folder."""
    numbers = count()
    return lambda *given, **settings: new_job(
        tmp_path / f"out{next(numbers)}", *given, **settings
    ).run()
