"""`python -m kubereduce.tasks ASSIGNMENT_FILE OUTCOME_FILE`"""

import sys
from pathlib import Path

from kubereduce.protocol import Assignment
from kubereduce.tasks.threads import limit_threads

assignment = Assignment.model_validate_json(Path(sys.argv[1]).read_bytes())
limit_threads(assignment.threads)

from kubereduce.tasks.attempt import run_attempt  # noqa: E402

run_attempt(assignment, Path(sys.argv[2]))
