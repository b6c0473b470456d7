"""What must hold of an output folder on any store. A subclass supplies the `folder` fixture."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from tempfile import TemporaryDirectory
from threading import Event, RLock, Thread, current_thread

import pytest

from kubereduce.commit.committer import clean_up
from kubereduce.commit.paths import JobPaths
from kubereduce.commit.preconditions import BusyError
from kubereduce.commit.scratch import jobs_with_scratch
from kubereduce.errors import JobError, MissingObjectError
from kubereduce.storage import duplicate, store_for
from kubereduce.success import read_success, verified_parts
from kubereduce.tasks.commit import run_commit
from kubereduce.tasks.context import TaskContext
from tests.support.engine import WORD_COUNT, new_job, visible

OLD, NEW = "a b c d e f", "u v w x y z"
CHANGES = ("create", "promote", "delete", "delete_folder", "write_if", "delete_if")


class Killed(BaseException):
    pass


def job_on(folder, text, **settings):
    return new_job(
        folder, WORD_COUNT, text, **{"reducers": 2, "output__overwrite": True} | settings
    )


def words_in(folder):
    names = [name for name in visible(folder) if name.startswith("part-")]
    return sorted(
        w
        for name in names
        for w in store_for(folder).read(f"{folder}/{name}").decode().split()[::2]
    )


def table_job(folder, text, **settings):
    code = "def mapper(_, line): yield line, None\n"
    code += "def reducer(line, _): yield dict(zip(['day', 'text'], line.split())), None"
    table = {"output__format": "csv", "output__partitionBy": ["day"], "output__overwrite": True}
    return new_job(folder, code, text, **table | settings)


def rows_in(table):
    code = "def mapper(_, row): yield f\"{row['day']} {row['text']}\", None"
    with TemporaryDirectory() as folder:
        return new_job(folder, code, inputs=[table]).run().lines


def appending_job(folder, text, **settings):
    """It writes each line to two outputs."""
    code = "from kubereduce import context\n"
    code += "def mapper(_, line): context.write('log', line, None); yield line, None"
    usual = {"outputs": {"log": {}}, "output__append": True, "reducers": 0}
    return new_job(folder, code, text, **usual | settings)


def lines_in(output):
    folder, names = verified_parts(output)
    return b"".join(store_for(folder).read(f"{folder}/{name}") for name in names).decode().split()


def copy_of(original, folder):
    """Copying an earlier output is much quicker than running its job again."""
    for entry in store_for(original).walk(original):
        duplicate(entry.path, folder + entry.path.removeprefix(original), entry.size)
    return folder


def commit_until(job, calls, monkeypatch):
    """Whether the commit was killed, before its change to the store with this number."""
    kind, numbers, lock = type(store_for(job.output)), count(), RLock()

    def mortal(change):
        def changed(store, *arguments):
            with lock:
                if "/started/" not in str(arguments[0]) and next(numbers) >= calls:
                    raise Killed
                return change(store, *arguments)

        return changed

    with monkeypatch.context() as patch:
        for name in CHANGES:
            patch.setattr(kind, name, mortal(getattr(kind, name)))
        try:
            job.execute(job.next_assignment())
        except Killed:
            return True
    return False


@contextmanager
def frozen_commit(job, calls, monkeypatch):
    """Hold the commit before its call to the store with this number, and let it go at the end.

    A store that ignores the condition of a delete cannot stop one that is already on its way, so
    the commit is never held there.
    """
    kind, numbers = type(store_for(job.output)), count()
    stopped, thawed, run = Event(), Event(), TaskContext(job.next_assignment())

    def freezing(method):
        def call(store, *arguments):
            if current_thread() is thread and next(numbers) == calls:
                stopped.set()
                thawed.wait()
            return method(store, *arguments)

        return call

    def commit():
        # A commit that wakes after its job has ended may find even its plan gone.
        with suppress(JobError, MissingObjectError):
            run_commit(run)
        thawed.set(), stopped.set()

    with monkeypatch.context() as patch:
        for name in ("stat", "children", "read", "write", "write_if", "promote", "delete"):
            patch.setattr(kind, name, freezing(getattr(kind, name)))
        patch.setattr("kubereduce.commit.committer.prefetch_map", map)
        (thread := Thread(target=commit)).start()
        stopped.wait()
        try:
            yield not thawed.is_set()
        finally:
            thawed.set()
            thread.join()


class CommitCases:
    @pytest.fixture
    def points(self):
        """These are the numbers of the calls before which a commit is killed or frozen."""
        return count()

    def test_nothing_is_visible_before_the_commit_and_the_old_output_survives_until_then(
        self, folder
    ):
        job_on(folder, OLD, reducers=4).run()
        job = job_on(folder, NEW).run(until="commit")
        assert words_in(folder) == OLD.split()
        job.run()
        assert words_in(folder) == NEW.split()
        assert visible(folder) == ["_SUCCESS", "part-r-00000", "part-r-00001"]

    def test_existing_output_is_refused_before_any_work(self, folder):
        job_on(folder, OLD).run()
        job = job_on(folder, NEW, output__overwrite=False).run()
        assert "already exists" in job.error
        assert (job.ran, words_in(folder)) == (["plan"], OLD.split())

    @pytest.mark.parametrize("foreign", ["notes.txt", "sub/notes.txt", "part-r-00009"])
    def test_overwrite_refuses_a_folder_that_holds_anything_else(self, folder, foreign):
        job_on(folder, OLD).run()
        late = job_on(folder, NEW).run(until="commit")
        store_for(folder).write(f"{folder}/{foreign}", b"")
        assert f"holds {foreign}" in job_on(folder, NEW).run().error
        assert f"holds {foreign}" in late.run().error
        assert words_in(folder) == OLD.split()

    def test_a_refused_job_writes_nothing_to_the_folder(self, folder):
        store_for(folder).write(f"{folder}/_SUCCESS", b"")
        job = job_on(folder, NEW).run()
        clean_up(JobPaths(folder, job.uid))
        assert "no kubereduce job wrote" in job.error
        assert store_for(folder).children(folder) == ["_SUCCESS"]

    def test_an_output_that_holds_the_input_is_refused(self, folder):
        job_on(folder, OLD).run()
        assert "holds the job's input" in job_on(folder, None, inputs=[folder]).run().error

    @pytest.mark.parametrize("then", ["rerun", "clean"])
    def test_a_commit_killed_at_any_point_leaves_one_whole_output(
        self, folder, points, monkeypatch, then
    ):
        old = job_on(f"{folder}/old", OLD, reducers=3).run().output
        for calls in points:
            output = copy_of(old, f"{folder}/{calls}")
            job = job_on(output, NEW).run(until="commit")
            if not commit_until(job, calls, monkeypatch):
                break
            if success := read_success(output):
                assert words_in(output) == (NEW if success.uid == job.uid else OLD).split()
            if then == "rerun":
                assert job.run().success.uid == job.uid
            for layout in jobs_with_scratch(output) if then == "clean" else ():
                clean_up(layout)
            success = read_success(output)
            assert words_in(output) == (NEW if success.uid == job.uid else OLD).split()
            assert visible(output) == ["_SUCCESS", *success.files]
        assert calls > 8

    def test_of_two_jobs_racing_at_any_point_exactly_one_succeeds(
        self, folder, points, monkeypatch
    ):
        for calls in points:
            output = f"{folder}/{calls}"
            first, second = (job_on(output, text).run(until="commit") for text in (OLD, NEW))
            if not commit_until(first, calls, monkeypatch):
                break
            second.run(), first.run()
            assert first.progress.succeeded != second.progress.succeeded
            assert "another job" in (second if first.progress.succeeded else first).error
            assert words_in(output) == (OLD if first.progress.succeeded else NEW).split()

    def test_a_job_is_refused_at_once_while_a_lost_one_holds_the_folder(self, folder, monkeypatch):
        lost = job_on(folder, OLD).run(until="commit")
        for calls in count():
            if store_for(folder).stat(JobPaths(folder, lost.uid).claim):
                break
            assert commit_until(lost, calls, monkeypatch)
        job = job_on(folder, NEW).run()
        assert (job.ran, "kubereduce clean" in job.error) == (["plan"], True)

    @pytest.mark.parametrize("successor", ["retry", "clean"])
    def test_a_commit_that_freezes_at_any_point_harms_no_later_job(
        self, folder, points, monkeypatch, successor
    ):
        """The later job writes the very files that the frozen one means to delete."""
        old = job_on(f"{folder}/old", OLD, reducers=3).run().output
        for calls in points:
            output = copy_of(old, f"{folder}/{calls}")
            job = job_on(output, NEW, reducers=1).run(until="commit")
            with frozen_commit(job, calls, monkeypatch) as frozen:
                if not frozen:
                    break
                with suppress(BusyError):
                    job.run() if successor == "retry" else clean_up(JobPaths(output, job.uid))
                later = job_on(output, OLD, reducers=3).run()
            success = read_success(output)
            assert later.progress.succeeded == (success.uid == later.uid)
            assert words_in(output) == (NEW if success.uid == job.uid else OLD).split()
            assert [name for name in visible(output) if name[0] != "_"] == success.files
        assert calls > 20

    def test_attempts_that_outlive_their_job_change_nothing(self, folder):
        code = "import random\ndef mapper(offset, line): yield random.random(), line"
        job = new_job(folder, code, "a\nb\n", reducers=2, input__splitSize=2)
        late = [job.run(until=phase).next_assignment() for phase in ("map", "reduce", "commit")]
        late = [
            each.model_copy(update={"attempt": each.attempt._replace(number=9)}) for each in late
        ]
        parts = job.run().parts
        for assignment in late:
            job.execute(assignment)
        assert (job.parts, visible(folder)) == (parts, ["_SUCCESS", *parts])
        assert sorted(line[-1] for line in job.lines) == ["a", "b"]

    @pytest.mark.parametrize("harm", ["remove", "cut", "flip"])
    def test_damaged_shuffle_data_fails_the_job_and_a_retry_redoes_that_mapper(self, folder, harm):
        job = job_on(folder, "a b\nc d\n", input__splitSize=4, reducers=1).run(until="reduce")
        store = store_for(folder)
        (path,) = (
            entry.path for entry in store.walk(folder) if entry.path.endswith("map-1-0.pairs")
        )
        sound = store.read(path)
        if harm == "remove":
            store.delete([path])
        else:
            store.write(path, sound[:-30] if harm == "cut" else sound[:-30] + b"?" + sound[-29:])
        assert "what map 1 wrote cannot be read" in job.run().error
        job.ran.clear()
        assert job.retry().ran == ["map 1", "reduce 0", "commit"]
        assert words_in(folder) == ["a", "b", "c", "d"]

    def test_a_lost_part_fails_the_commit_before_the_old_output_is_touched(self, folder):
        job_on(folder, OLD).run()
        job = job_on(folder, NEW).run(until="commit")
        store_for(folder).delete_folder(f"{folder}/_temporary/{job.uid}/s1-reduce-1-0")
        assert "what reduce 1 wrote cannot be read" in job.run().error
        assert words_in(folder) == OLD.split()
        job.retry()
        assert words_in(folder) == NEW.split()

    def test_an_input_that_changes_after_the_plan_is_an_error_naming_it(self, folder):
        store_for(folder).write(path := f"{folder}/in.txt", b"a b\n")
        job = job_on(f"{folder}/out", None, inputs=[path]).run(until="map")
        store_for(folder).write(path, b"a b c\n")
        assert f"{path} was changed" in job.run().error

    @pytest.mark.parametrize("text", ["", "a,b\n", "a,b\n1\n"])
    def test_a_job_that_used_no_record_replaces_an_output_only_if_allowed(self, folder, text):
        job_on(folder, OLD).run()
        code = "def reducer(key, rows): yield key, 1"
        settings = {"input__format": "csv", "input__maxBadRecords": 1, "output__overwrite": True}
        assert "input.allowEmpty" in new_job(folder, code, text, **settings).run().error
        assert words_in(folder) == OLD.split()
        assert new_job(folder, code, text, input__allowEmpty=True, **settings).run().lines == []
        assert new_job(folder, code, text, **settings).run().lines == []

    def test_other_partitions_stay_or_go_only_as_the_job_says(self, folder):
        table_job(folder, "1 a\n2 b\n3 c", reducers=2).run()
        assert (
            "otherPartitions: keep" in table_job(folder, "2 B", output__overwrite=False).run().error
        )
        job = table_job(folder, "2 B\n4 D").run()
        assert "such as day=1/, 2 in all. Set output.otherPartitions" in job.error
        assert rows_in(folder) == ["1 a", "2 b", "3 c"]
        job.ran.clear()
        job.retry(output=job.spec.output.model_copy(update={"other_partitions": "keep"}))
        assert (job.ran, rows_in(folder)) == (["commit"], ["1 a", "2 B", "3 c", "4 D"])
        assert visible(folder) == ["_SUCCESS", *job.success.files]
        assert "otherPartitions" in job_on(folder, NEW).run().error
        table_job(folder, "3 C", output__otherPartitions="delete").run()
        assert rows_in(folder) == ["3 C"]

    def test_a_commit_killed_at_any_point_keeps_the_other_partitions(
        self, folder, points, monkeypatch
    ):
        old = table_job(f"{folder}/old", "1 a\n2 b", reducers=2).run().output
        for calls in points:
            output = copy_of(old, f"{folder}/{calls}")
            job = table_job(output, "2 B", output__otherPartitions="keep").run(until="commit")
            if not commit_until(job, calls, monkeypatch):
                break
            if not read_success(output):
                reader = job_on(f"{output}-copy", None, inputs=[f"{output}/day=*"]).run()
                assert "in the middle of a commit" in reader.error
            job.run()
            assert rows_in(output) == ["1 a", "2 B"]
        assert calls > 8

    @pytest.mark.parametrize(
        "path", ["", "/day=2", "/*/part-*", "/day=*/*.csv", "/**/*.csv", "/.."]
    )
    @pytest.mark.parametrize("harm", ["remove", "cut", "add"])
    def test_a_broken_output_is_refused_as_input(self, folder, path, harm):
        name = table_job(table := f"{folder}/in/table", "1 a\n2 b").run().success.files[1]
        store, inputs = store_for(folder), [f"{folder}/in" if path == "/.." else table + path]
        assert new_job(f"{folder}/a", "reducer = lambda *_: ()", inputs=inputs).run().lines == []
        if harm == "remove":
            store.delete_folder(f"{table}/day=2")
        else:
            store.write(f"{table}/{name.replace('0', '1') if harm == 'add' else name}", b"text\n")
        error = job_on(f"{folder}/b", None, inputs=inputs, input__allowEmpty=True).run().error
        assert f"the output {table} " in error and "day=2/part-r-" in error

    def test_a_commit_killed_at_any_point_appends_once_to_all_its_outputs(
        self, folder, points, monkeypatch
    ):
        """Another job commits in between if it can, and the killed one has reused its mapper."""
        monkeypatch.setattr("kubereduce.commit.committer.MAX_WAIT_SECONDS", 0)
        reuse = {"reuse": True, "workPath": f"{folder}/work"}
        for calls in points:
            appending_job(output := f"{folder}/{calls}", "a", **reuse).run()
            job = appending_job(output, "a", **reuse).run(until="commit")
            if not commit_until(job, calls, monkeypatch):
                break
            assert job.ran == ["plan", "commit"]
            for each in (f"{output}/main", f"{output}/log"):
                assert not read_success(each) or lines_in(each) in (["a"], ["a", "a"])
            other = appending_job(output, "b").run()
            assert job.run().progress.succeeded
            assert other.progress.succeeded or other.retry().progress.succeeded
            assert sorted(lines_in(output)) == sorted(lines_in(f"{output}/log")) == ["a", "a", "b"]
            assert visible(output) == sorted(["_SUCCESS", *job.success.markers, *job.success.files])
        assert calls > 10

    def test_jobs_that_add_to_one_table_at_once_all_succeed_and_lose_nothing(self, folder):
        keep = {"output__otherPartitions": "keep"}
        jobs = [appending_job(f"{folder}/log", text).run(until="commit") for text in "abcd"]
        jobs += [table_job(f"{folder}/t", f"{n} x", **keep).run(until="commit") for n in range(4)]
        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(lambda job: run_commit(TaskContext(job.next_assignment())), jobs))
        assert sorted(lines_in(f"{folder}/log")) == ["a", "b", "c", "d"]
        assert rows_in(f"{folder}/t") == ["0 x", "1 x", "2 x", "3 x"]
        # Each commit is tried again, as if its answer had been lost.
        assert all(job.run().progress.succeeded for job in jobs)
        assert len(lines_in(f"{folder}/log/log")) == 4

    def test_an_appended_part_must_fit_the_table(self, folder):
        def append(text, **settings):
            usual = {"output__append": True, "output__overwrite": False}
            return table_job(folder, text, **usual | settings).run()

        append("1 b"), append(""), append("1 a\n2 c")
        assert lines_in(folder) == ["text", "b", "text", "a", "text", "c"]
        assert "is csv, and this job writes jsonl" in append("1 x", output__format="jsonl").error
        assert "is partitioned by ['day']" in append("1 x", output__partitionBy=[]).error
        assert "with other `outputs`" in append("1 x", outputs={"log": {}}).error
