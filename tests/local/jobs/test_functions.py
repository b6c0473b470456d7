"""What the job API promises to a job's functions, and what it holds them to."""

import gzip

import pytest

from tests.support.engine import WORD_COUNT, visible


def test_a_mapper_gets_byte_offsets_and_a_map_only_job_keeps_their_order(run):
    job = run("def mapper(offset, line): yield line, offset", "zé\r\nb\na", reducers=0)
    assert job.parts == {"part-m-00000": "zé\t0\nb\t5\na\t7\n".encode()}


def test_every_reducer_writes_a_part_even_on_empty_input(run):
    job = run(WORD_COUNT, "", reducers=2)
    assert job.parts == {"part-r-00000": b"", "part-r-00001": b""}
    assert visible(job.output) == ["_SUCCESS", "part-r-00000", "part-r-00001"]


def test_success_holds_hadoops_counters_beside_the_jobs_own(run):
    code = (
        WORD_COUNT
        + "from kubereduce import context\ncombiner = reducer\ncontext.count('loads', 0.5)"
    )
    counters = run(code, "a b a\nb\n").counters
    expected = {"MAP_INPUT_RECORDS": 2, "MAP_OUTPUT_RECORDS": 4, "COMBINE_OUTPUT_RECORDS": 2}
    expected |= {"REDUCE_OUTPUT_RECORDS": 2, "TOTAL_LAUNCHED_MAPS": 1, "loads": 1.0}
    assert counters.items() >= expected.items()


@pytest.mark.parametrize("value", ["items", "(1, items)", "{'a': items}", "row", "(1, (2, items))"])
@pytest.mark.parametrize("settings", [{}, {"reducers": 0}, {"input__maxBadRecords": 1}])
def test_a_value_changed_after_its_yield_arrives_as_it_was(run, value, settings):
    code = f"""
    def mapper(offset, line):
        items, row = [], {{}}
        for word in line.split():
            items.append(word)
            row[word] = word
            yield "k", {value}
    """
    first, second = run(code, "x y", **settings).lines
    assert "x" in first and "y" not in first and "y" in second


def test_a_key_bound_for_the_output_may_be_a_dict_that_is_reused(run):
    code = """
    def mapper(offset, line):
        row = {}
        for row["word"] in line.split():
            yield row, None
    """
    assert run(code, "x y", reducers=0).lines == ["x", "y"]


def test_a_function_may_return_its_pairs_or_nothing(run):
    assert run("def mapper(k, line): return [[line, 1]] if line else None", "a\n\n").lines == [
        "a\t1"
    ]


def test_a_value_of_the_jobs_own_class_travels(run):
    code = """
    from dataclasses import dataclass

    @dataclass
    class Seen:
        offset: int

    def mapper(offset, line): yield line, Seen(offset)
    def reducer(line, seen): yield line, repr(list(seen))
    """
    assert run(code, "a\na\n").lines == ["a\t[Seen(offset=0), Seen(offset=2)]"]


def test_partition_key_brings_keys_to_one_reducer(run):
    code = """
    def mapper(offset, line): yield (line[0], offset), None
    def partition_key(key): return key[0]
    """
    parts = run(code, "a\nb\nc\nd\n" * 20, reducers=4).parts.values()
    assert sorted(letter for part in parts for letter in set(part.split()[::2])) == [
        b"a",
        b"b",
        b"c",
        b"d",
    ]


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        ("key[0]", ["a\t[1,2,3]", "b\t[0]"]),
        ("key[:2]", ["a\t1\t[1,2]", "a\t2\t[3]", "b\t1\t[0]"]),
        ("key[0] if key[1] else key[0]", ["a\t[1,2,3]", "b\t[0]"]),
    ],
)
def test_a_groups_values_come_in_the_order_of_their_whole_keys(run, group, expected):
    code = f"""
    def mapper(offset, line):
        name, major, minor = line.split()
        yield (name, int(major), int(minor)), int(minor)
    def group_key(key): return {group}
    def reducer(key, values): yield key, list(values)
    """
    job = run(code, "a 2 3\nb 1 0\na 1 2\na 1 1\n", reducers=3, input__splitSize=6)
    assert sorted(job.lines) == expected


@pytest.mark.parametrize(
    ("group", "expected"),
    [("key.name", "'a'"), ("key[:1]", "('a',)"), ("key", "Key(name='a', number=1)")],
)
def test_a_named_tuple_is_a_key_and_keeps_its_class(run, group, expected):
    code = f"""
    from collections import namedtuple
    Key = namedtuple("Key", "name number")
    def mapper(offset, line): yield Key(line, 1), Key(line, offset)
    def group_key(key): return {group}
    def reducer(key, values): yield repr(key), max(value.number for value in values)
    """
    assert run(code, "a\n" * 50, input__splitSize=60).lines == [f"{expected}\t98"]


def test_split_mapper_and_partition_reducer_run_once_a_task_even_with_no_input(run):
    code = """
    def split_mapper(records): yield "lines", sum(1 for _ in records)
    def partition_reducer(groups): yield "all", [list(values) for _, values in groups]
    """
    assert run(code, "a\nb\nc\n", input__splitSize=4).lines == ["all\t[[2,1]]"]
    assert run(code, "").lines == ["all\t[[0]]"]


@pytest.mark.parametrize(
    "loop", ["def mapper(_, line):", "def split_mapper(records):\n  for _, line in records:"]
)
def test_input_path_is_right_for_each_record_of_packed_files(run, tmp_path, loop):
    files = [tmp_path / name for name in "abc"]
    for file in files:
        file.write_text(f"{file}\n" * 2)
    job = run(
        f"from kubereduce import context\n{loop}\n    yield line == context.input_path, None",
        inputs=files,
    )
    assert (job.lines, job.counters["TOTAL_LAUNCHED_MAPS"]) == (["True"] * 6, 1)


def test_next_and_then_a_loop_is_one_pass(run):
    code = WORD_COUNT + "def reducer(word, ones): yield next(ones), sum(ones)"
    assert run(code, "a a a").lines == ["1\t2"]


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("def mapper(k, v): yield next(iter(()))", "StopIteration"),
        ("def mapper(k, v): return [next(iter(()))]", "StopIteration"),
        ("def reducer(k, vs): return [(next(vs), next(vs))] * next(vs)", "StopIteration"),
        ("def partition_key(k): return next(iter(()))", "StopIteration"),
        ("def mapper(k, v): yield __import__('sys').exit(0)", "SystemExit"),
        ("def mapper(k, v): yield 'ab'", "mapper gave 'ab'"),
        ("def mapper(k, v): yield 1, 2, 3", "mapper gave (1, 2, 3)"),
        ("def mapper(k, v): yield {'a': 1, 'b': 2}", "mapper gave {"),
        ("def mapper(k, v): return v, 1", "where it should `yield key, value`"),
        ("def mapper(k, v): return 7", "mapper returned 7"),
        ("def mapper(k, v): yield [v], 1", "a list cannot be a key"),
        ("def mapper(k, v): yield v, lambda: 1", "cannot be pickled"),
        ("def reducer(k, vs): yield k, sum(vs) / len(list(vs))", "can be read once"),
        ("def combiner(k, vs): yield k.upper(), 1", "a combiner must keep its key"),
        ("def group_key(k): return k.upper()", "group_key must return key[0]"),
        ("def reducer(k, vs): yield context.reject('no')", "only on a record"),
        ("def mapper(k, v): context.count('MAP_INPUT_RECORDS')", "counts MAP_INPUT_RECORDS itself"),
        ("def mapper(k, v): [context.count(str(n)) for n in range(1001)]", "1,000 counters"),
    ],
)
def test_breaking_a_rule_fails_the_job_and_says_which(run, code, complaint):
    job = run(f"from kubereduce import context\n{WORD_COUNT}\n{code}", "aa bb aa", reducers=2)
    assert complaint in job.error
    assert not [name for name in visible(job.output) if not name.startswith("_temporary")]


def test_prefixes_of_unlike_length_cannot_tear_a_group(run):
    code = """
    def mapper(offset, line): yield ("a", offset), 1
    def group_key(key): return key if key[1] == 2 else key[0]
    def reducer(key, values): yield key, 1
    """
    assert "one n for all keys" in run(code, "x\ny\nz\n").error


def test_a_failure_names_the_file_the_offset_and_the_line_of_code(run, tmp_path):
    (tmp_path / "in.txt").write_text("1\n22\nn/a\n4\n")
    job = run("def mapper(offset, line):\n    yield 'sum', int(line)", inputs=[tmp_path / "in.txt"])
    assert job.error == (
        f"map 0 failed on {tmp_path}/in.txt at byte 5: "
        "ValueError: invalid literal for int() with base 10: 'n/a'\n"
        "  job.py:2 in mapper:  yield 'sum', int(line)\n"
        "Fix the job, or set input.maxBadRecords. To debug it here: kubereduce replay test map 0"
    )


def test_a_reducers_failure_names_the_key_and_fits_a_termination_message(run):
    error = run(
        WORD_COUNT + "def reducer(k, vs): raise KeyError('\U0001f600\\ud800' * 9999)", "a"
    ).error
    assert error.startswith("reduce 0 failed on key 'a': KeyError")
    assert error.endswith("replay test reduce 0")
    assert len(error.encode()) < 4096


def test_an_except_in_the_job_cannot_turn_broken_input_into_short_input(run, tmp_path):
    (tmp_path / "in.gz").write_bytes(gzip.compress(b"line\n" * 1000)[:-10])
    code = """
    def split_mapper(records):
        try:
            yield from records
        except Exception:
            pass
    """
    assert "in.gz" in run(code, inputs=[tmp_path / "in.gz"]).error


def test_holding_on_to_groups_fails_on_small_input_as_it_would_on_large(run):
    code = "def partition_reducer(groups): return [(k, list(vs)) for k, vs in list(groups)]"
    assert "before the next group" in run(code, "a\nb\n").error


def test_a_wrong_key_fails_the_mapper_even_with_one_reducer(run):
    error = run("def mapper(offset, line): yield (offset and [1], 1), 1", "a\nb\n").error
    assert error.startswith("map 0 failed: a list cannot be a key")


def test_numbers_of_any_size_are_written_and_addresses_are_not(run):
    assert len(run("def mapper(k, v): yield 10**5000, None", "a").lines[0]) == 5001
    assert "cannot write a" in run("def mapper(k, line): yield k, line.upper", "a").error


@pytest.mark.parametrize(
    "rows", ["{'id': 2, 'phone': 5}", "{'id': 1, 'email': 0}, {'a': 2, 'b': 5}"]
)
def test_a_dicts_entry_never_lands_in_another_entrys_column(run, rows):
    code = f"def mapper(k, v): return [(None, row) for row in [{rows}]]"
    settings = {"output__format": "csv", "output__columns": [{"name": "id"}, {"name": "email"}]}
    assert "not among output.columns" in run(code, "a", **settings).error
