"""kubereduce beside Hadoop, PySpark, Dask and DuckDB: the same files, two cores, equal outputs."""

import hashlib
import subprocess
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from benchmarks.chart import chart
from benchmarks.data import FOLDER, file_of
from benchmarks.measure import JOBS, OUTPUT, header, measure, median, row, run_command, settings

PEERS = Path(__file__).with_name("peers")
INPUTS = {"wordcount": "words", "salaries": "salaries", "sessions": "clicks", "sort": "records"}
IN_ORDER = settings("output.totalOrder=true")
OPTIONS = {
    "sort.py": IN_ORDER,
    "sort_batch.py": IN_ORDER + settings("input.format=keyvalue"),
    "salaries_batch.py": settings(
        "input.format=csv",
        "input.csv.header=false",
        "input.columns=[{name: name}, {name: org}, {name: salary, type: int}]",
    ),
}
PER_RECORD = ("kubereduce", "Hadoop", "PySpark RDD", "Dask")
IN_BATCHES = ("kubereduce batch", "Spark SQL", "DuckDB")
# The batch forms have no sessions job.
MISSING = {("sessions", system) for system in IN_BATCHES}
DASK_FOLDS = {"wordcount": "sum", "salaries": "list", "sessions": "list", "sort": "sort"}


def main(options):
    """Systems take turns, so that a slow spell of the machine falls on all."""
    megabytes, runs, only = options.megabytes, options.runs, options.only
    measures = defaultdict(lambda: defaultdict(list))
    for job, kind in INPUTS.items():
        systems = [
            s for s in PER_RECORD + IN_BATCHES if (job, s) not in MISSING and only(f"{job} {s}")
        ]
        digests = {}
        for system in systems * runs:
            if _is_out_of_the_race(system, measures[job]):
                continue
            measures[job][system].append(
                measure(command_of(system, job, file_of(kind, megabytes)), peers_environment())
            )
            digests[system] = digests.get(system) or _digest(job)
            print(job, system, measures[job][system][-1], file=sys.stderr)
        if len(set(digests.values())) > 1:
            raise SystemExit(f"the outputs of {job} differ: {digests}")
    medians = {
        job: {system: median(each) for system, each in by.items()} for job, by in measures.items()
    }
    for systems in (PER_RECORD, IN_BATCHES):
        header(f"{megabytes} MB", *systems)
        for job, by_system in medians.items():
            if by_system.keys() & systems:
                cells = (by_system.get(system) for system in systems)
                row(job, *(_cell(found) if found else "" for found in cells))
    seconds = {
        job: {s: by[s].seconds for s in PER_RECORD if s in by} for job, by in medians.items()
    }
    (FOLDER / f"compare-{megabytes}.svg").write_text(chart(seconds))


def _cell(found):
    return f"{found.seconds:.2f} s, {found.memory:.0f} MB, {found.cores:.1f} cores"


def _is_out_of_the_race(system, measures):
    """A peer far behind the fastest of its form needs no second run."""
    peers = (PER_RECORD if system in PER_RECORD else IN_BATCHES)[1:]
    firsts = {peer: measures[peer][0].seconds for peer in peers if measures.get(peer)}
    return system in firsts and firsts[system] > 1.3 * min(firsts.values())


def command_of(system, job, source):
    if system.startswith("kubereduce"):
        file = f"{job}_batch.py" if system.endswith("batch") else f"{job}.py"
        return run_command(file, source, *OPTIONS.get(file, ()))
    if system == "Dask":
        arguments = [JOBS / f"{job}.py", source, OUTPUT, DASK_FOLDS[job]]
        return [peers_python(), PEERS / "on_dask.py", *arguments]
    arguments = [job, source, OUTPUT]
    if system == "Hadoop":
        java = ["java", "-Xmx4g", "-XX:+UseParallelGC", "-cp", _hadoop_classes()]
        return [*java, "OnHadoop", *arguments, FOLDER / "hadoop"]
    script = {
        "PySpark RDD": [PEERS / "on_spark.py", "rdd"],
        "Spark SQL": [PEERS / "on_spark.py", "sql"],
        "DuckDB": [PEERS / "on_duckdb.py"],
    }[system]
    return [peers_python(), *script, *arguments]


@cache
def peers_python():
    python, uv = FOLDER / "peers/bin/python", find_uv_bin()
    if not python.exists():
        subprocess.run([uv, "venv", "-q", "-p", sys.executable, python.parents[1]], check=True)
    install = ["pip", "install", "-q", "--compile-bytecode", "-r", PEERS / "requirements.txt"]
    subprocess.run([uv, *install, "-p", python], check=True)
    return python


@cache
def _hadoop_classes():
    """PySpark's wheel carries Hadoop's own jars."""
    (jars,) = peers_python().parents[1].glob("lib/*/site-packages/pyspark/jars")
    wanted = (
        "hadoop-client-*",
        "slf4j-api-*",
        "jcl-over-slf4j-*",
        "commons-logging-*",
        "snappy-java-*",
    )
    path = ":".join(
        [str(FOLDER / "classes"), *(str(jar) for name in wanted for jar in jars.glob(name))]
    )
    subprocess.run(
        ["javac", "-proc:none", "-cp", path, "-d", FOLDER / "classes", PEERS / "OnHadoop.java"],
        check=True,
    )
    return path


def peers_environment():
    return {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": str(FOLDER / "peers/bin/python"),
        # All of a peer's processes must find its modules, and agree on the hash of a key.
        "PYTHONPATH": str(PEERS),
        "PYTHONHASHSEED": "1",
    }


def _digest(job):
    """Of the lines: as they stand for the sort, and otherwise sorted, with numbers as numbers."""
    parts, digest = sorted(OUTPUT.glob("part-*")), hashlib.sha256()
    if job == "sort":
        for part in parts:
            with part.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
    else:
        pairs = (line.split("\t") for part in parts for line in part.read_text().splitlines())
        digest.update("".join(sorted(f"{key} {float(n):.6f}\n" for key, n in pairs)).encode())
    return digest.hexdigest()[:12]
