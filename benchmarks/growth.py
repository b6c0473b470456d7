"""Time and memory at ten times the input, and on the shapes that strain a shuffle."""

from benchmarks.compare import INPUTS, OPTIONS
from benchmarks.data import file_of
from benchmarks.measure import header, measure, median, row, run_command, settings

LIMIT = settings("pod.resources.limits.memory=512Mi")


def main(options):
    sizes = (options.megabytes, 10 * options.megabytes)
    header("512 MiB a task", *(f"{size} MB" for size in sizes), "Growth", "Largest process")
    for job, kind in INPUTS.items():
        if options.only(job):
            extra = [*LIMIT, *OPTIONS.get(f"{job}.py", ())]
            commands = [run_command(f"{job}.py", file_of(kind, size), *extra) for size in sizes]
            small, large = (
                median([measure(each) for _ in range(options.runs)]) for each in commands
            )
            growth = f"{large.seconds / small.seconds:.1f}x"
            row(job, f"{small.seconds:.1f} s", f"{large.seconds:.1f} s", growth, _mebibytes(large))

    header("512 MiB a task", "Time", "Largest process")
    thousandth = f"input.splitSize={options.megabytes * 1000}"
    for name, job, source, extra in (
        ("One key with 50 M values", "shapes/one_key.py", ("records", 5), []),
        ("50 M distinct keys", "shapes/distinct_keys.py", ("records", 5), []),
        ("2,500 values of 1 MB", "shapes/large_values.py", ("records", 0.25), []),
        (
            "1,000 mappers by 200 reducers",
            "sessions.py",
            ("clicks", options.megabytes),
            [*settings(thousandth), "--reducers", 200],
        ),
    ):
        if options.only(name):
            found = measure(run_command(job, file_of(*source), *LIMIT, *extra))
            row(name, f"{found.seconds:.1f} s", _mebibytes(found))


def _mebibytes(found):
    return f"{found.largest * 1e6 / 2**20:.0f} MiB"
