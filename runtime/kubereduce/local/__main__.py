"""The process of a local run: a request comes on standard input, and statuses go out as lines."""

import gc
import json
import os
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from kubereduce.tasks.threads import limit_threads

gc.disable()
limit_threads(1)
# Loaded once here, rather than in each task that is forked.
for module in ("tasks.plan", "tasks.map", "tasks.reduce", "tasks.commit", "formats.readers.text"):
    import_module(f"kubereduce.{module}")

from kubereduce.local.runner import Runner  # noqa: E402
from kubereduce.spec import JobSpec  # noqa: E402
from kubereduce.status import Status  # noqa: E402

statuses = os.dup(1)
os.dup2(2, 1)


def report(status: Status) -> None:
    with suppress(BrokenPipeError), open(statuses, "wb", closefd=False) as out:
        out.write(status.model_dump_json().encode() + b"\n")


line = sys.stdin.buffer.readline()
if not line:
    sys.exit()
request = json.loads(line)
if b"s3://" in line:
    import_module("kubereduce.storage.s3")
files = {name: bytes.fromhex(content) for name, content in request["config_map"].items()}
gc.freeze()
gc.enable()
with tempfile.TemporaryDirectory(prefix="kubereduce-") as folder:
    runner = Runner(request["name"], JobSpec.model_validate(request["spec"]), files, Path(folder))
    runner.run(request["workers"], report, private_descriptors=[statuses])
os._exit(0)
