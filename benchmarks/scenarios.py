"""Each format, codec and sort of key, on disk, on MinIO and as pods; small jobs; streaming."""

import os
import statistics
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
import pyarrow.parquet as pq

from benchmarks.data import FOLDER, file_of
from benchmarks.formats import WRITERS
from benchmarks.measure import JOBS, KUBEREDUCE, OUTPUT, header, measure, median, row, settings
from tests.support.proxy import FaultyProxy
from tests.support.s3 import minio
from tests.support.tools import ROOT, tool

# Not the seed that the engine was tuned on.
SEED = 7
EXAMPLE = ROOT / "examples/wordcount/job.yaml"
SHAPES = [
    "dict values",
    "dataclass values",
    "pickled values",
    "tuple keys",
    "datetime keys",
    "mixed keys",
    "secondary sort",
    "two steps",
]


class Scenario(NamedTuple):
    name: str
    job: str
    source: Path
    options: tuple = ()


def main(options):
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder, minio(Path(folder)) as server:
        bench = Bench(server, options)
        tables = [bench.small_jobs, bench.scenarios, bench.store, bench.sort, bench.streaming]
        for table in [bench.small_job_as_pods, bench.scenarios] if options.context else tables:
            names = [table.__name__] if table != bench.scenarios else map(_name, _scenarios(1))
            if any(map(options.only, names)):
                table()


def _name(scenario):
    return f"scenarios {scenario.name}"


class Bench:
    def __init__(self, server, options):
        self.server, self.options, self.bucket = server, options, server.new_bucket()

    def seconds(self, command, environment=None):
        """Also notes in `store_cpu` how many seconds of a core MinIO took for each run."""
        store, runs = psutil.Process(self.server.process.pid), self.options.runs
        before = sum(store.cpu_times()[:2])
        found = median([measure(command, environment) for _ in range(runs)])
        self.store_cpu = (sum(store.cpu_times()[:2]) - before) / runs
        return found.seconds

    def small_jobs(self):
        call = f"import kubereduce; kubereduce.run({str(EXAMPLE)!r}, output={str(OUTPUT)!r})"
        header("Small jobs", "Seconds")
        row("`kubereduce --help`", self.seconds([KUBEREDUCE, "--help"]))
        row(
            "The word count example, by `run`",
            self.seconds([KUBEREDUCE, "run", EXAMPLE, "--output", OUTPUT]),
        )
        row("The same by `kubereduce.run`", self.seconds([sys.executable, "-c", call]))

    def small_job_as_pods(self):
        kubectl = [tool("kubectl"), "--context", self.options.context]
        apply_and_wait = '"$@" apply -f "$0" && "$@" wait --for=condition=Complete -f "$0"'
        times = []
        for _ in range(3 * self.options.runs):
            measure([*kubectl, "delete", "--ignore-not-found", "-f", EXAMPLE])
            times.append(measure(["sh", "-c", apply_and_wait, EXAMPLE, *kubectl]).seconds)
        header("Seconds", "Median", "Least", "Most")
        row("The word count example, applied", statistics.median(times), min(times), max(times))

    def scenarios(self):
        places = ["pods"] if self.options.context else ["disk", "MinIO"]
        sizes = (1, self.options.megabytes)
        header("Seconds", *(f"{size} MB, {place}" for size in sizes for place in places))
        for scenarios in zip(*map(_scenarios, sizes), strict=True):
            if self.options.only(_name(scenarios[0])):
                row(
                    scenarios[0].name,
                    *(self.on(place, scenario) for scenario in scenarios for place in places),
                )

    def store(self):
        places = ("Disk", "MinIO", "MinIO's own CPU", "MinIO by a proxy", "And 30 ms a request")
        header("Seconds for 1 GB", *places)
        for scenario in (
            Scenario("Word count", "wordcount.py", file_of("words", 1000, SEED)),
            Scenario("Sessions", "sessions.py", file_of("clicks", 1000, SEED)),
        ):
            delayed = []
            for delay in (0, 0.03):
                with FaultyProxy(self.server.endpoint, delay=delay) as proxy:
                    delayed.append(self.on("MinIO", scenario, AWS_ENDPOINT_URL=proxy.endpoint))
            direct = self.on("MinIO", scenario)
            store_cpu = self.store_cpu
            row(scenario.name, self.on("disk", scenario), direct, store_cpu, *delayed)

    def sort(self):
        """The two places take turns, since a machine's speed drifts."""
        source, store = file_of("records", 1000, SEED), psutil.Process(self.server.process.pid)
        sort = Scenario("Sort", "sort.py", source, settings("output.totalOrder=true"))
        header("Seconds to sort 1 GB", "Disk", "MinIO", "MinIO ÷ disk", "MinIO's own CPU")
        first, second = cores = sorted(os.sched_getaffinity(0))[:2]
        for name, own, theirs in (
            ("A core for the job, and one for MinIO", [first], [second]),
            ("Two cores that they share", cores, cores),
        ):
            os.sched_setaffinity(0, own)
            for thread in store.threads():
                os.sched_setaffinity(thread.id, theirs)
            turns = [(self.on("disk", sort), self.on("MinIO", sort), self.store_cpu) for _ in "123"]
            disk, remote, store_cpu = map(statistics.median, zip(*turns, strict=True))
            row(name, disk, remote, remote / disk, store_cpu)

    def streaming(self):
        source = file_of("records", 1000, SEED)
        flags = ["-input", source, "-output", OUTPUT, "-mapper", "cat", "-reducer", "cat"]
        header("Sorting 1 GB of lines", "Seconds")
        sort = ["sh", "-c", 'mkdir "$1" && sort --parallel=2 "$0" -o "$1/sorted"', source, OUTPUT]
        row("`LC_ALL=C sort --parallel=2`", self.seconds(sort, {"LC_ALL": "C"}))
        for reducers in (1, 2):
            command = [KUBEREDUCE, "streaming", *flags, "-numReduceTasks", reducers]
            row(f"`cat` as mapper and reducer, `-numReduceTasks {reducers}`", self.seconds(command))

    def on(self, place, scenario, **environment):
        if scenario.job == "streaming":
            command = [KUBEREDUCE, "streaming", "-numReduceTasks", 2, *scenario.options]
            command, flags = command + ["--submit"] * (place == "pods"), ("-input", "-output")
        else:
            verb = "submit" if place == "pods" else "run"
            command = [KUBEREDUCE, verb, JOBS / scenario.job, "--reducers", 2, *scenario.options]
            flags = ("--input", "--output")
        if place == "disk":
            return self.seconds([*command, flags[0], scenario.source, flags[1], OUTPUT])
        cluster = ["--context", self.options.context] if place == "pods" else []
        own = {} if cluster else self.server.environment
        with self.uploaded(scenario.source, cluster, own) as folder:
            command += [flags[0], f"{folder}/in", flags[1], f"{folder}/out", *cluster]
            return self.seconds([*command, *settings("output.overwrite=true")], own | environment)

    @contextmanager
    def uploaded(self, source, cluster, environment):
        folder = f"s3://{'data' if cluster else self.bucket.name}/{uuid.uuid4()}"
        measure([KUBEREDUCE, "cp", source, f"{folder}/in/", *cluster], environment)
        yield folder


def _scenarios(megabytes):
    clicks = file_of("clicks", megabytes, SEED)
    in_two = settings(f"input.splitSize={megabytes * 500_000}")
    yield Scenario("text", "sessions.py", clicks, in_two)
    for shape in SHAPES:
        yield Scenario(shape, "shapes/by_param.py", clicks, [*in_two, "--param", f"shape={shape}"])
    yield Scenario(
        "streaming", "streaming", clicks, [*in_two, "-mapper", "cut -f1", "-reducer", "uniq -c"]
    )
    yield Scenario("files of 10 KB", "sessions.py", _small_files(clicks), in_two)
    formats = [(kind, "none") for kind in ("csv", "jsonl", "parquet")]
    for kind, codec in formats + [("csv", codec) for codec in ("gzip", "zstd", "bzip2", "xz")]:
        name = kind if codec == "none" else f"{kind}, {codec}"
        writing = [
            *in_two,
            "--reducers",
            0,
            *settings(f"output.format={kind}", f"output.compression={codec}"),
        ]
        yield Scenario(f"to {name}", "shapes/to_rows.py", clicks, writing)
        folder = clicks.with_suffix(f".{kind}-{codec}-parts")
        if not folder.exists():
            measure(
                [
                    KUBEREDUCE,
                    "run",
                    JOBS / "shapes/to_rows.py",
                    *writing,
                    "--input",
                    clicks,
                    "--output",
                    folder,
                ]
            )
        largest = max(part.stat().st_size for part in folder.iterdir())
        yield Scenario(
            f"from {name}", "shapes/from_rows.py", folder, settings(f"input.splitSize={largest}")
        )
    for name, write in WRITERS.items():
        if not (folder := clicks.with_suffix(f".{name}")).exists():
            folder.mkdir()
            write(pq.read_table(clicks.with_suffix(".parquet-none-parts")), folder)
        size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        halves = settings(f"input.splitSize={size * 51 // 100}")
        yield Scenario(f"from {name}", "shapes/from_rows.py", folder, halves)


def _small_files(source):
    folder = source.with_suffix(".files")
    if not folder.exists():
        folder.mkdir()
        with source.open("rb") as file:
            for number, lines in enumerate(iter(lambda: file.readlines(10_000), [])):
                (folder / f"{number:06}.txt").write_bytes(b"".join(lines))
    return folder
