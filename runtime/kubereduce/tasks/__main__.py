"""`python -m kubereduce.tasks ASSIGNMENT_FILE OUTCOME_FILE`"""

import sys
from pathlib import Path

from kubereduce.tasks.tuning import limit_threads, tune_memory


def main(assignment_file: str, outcome_file: str) -> None:
    tune_memory()
    from kubereduce.protocol import Assignment

    assignment = Assignment.model_validate_json(Path(assignment_file).read_bytes())
    limit_threads(assignment.threads)
    from kubereduce.tasks.attempt import run_attempt

    run_attempt(assignment, Path(outcome_file))


main(*sys.argv[1:])
