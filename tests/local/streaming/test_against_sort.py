"""Generated inputs give the records of `cat | mapper | LC_ALL=C sort -s | reducer`."""

import os
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

COMPARATOR = "mapreduce.job.output.key.comparator.class="
COMPARATOR += "org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator"
WORDS = b"|a|ab|B|\xff|a\x01"
NUMBERS = b"0|-0|7|007|10|-2|-10|-1|-1.5|1.50|1.5|.5|0.05|3x| 4|%b9|%b8" % (b"9" * 29, b"9" * 29)
fields = st.sampled_from(WORDS.split(b"|") + NUMBERS.split(b"|"))
rows = st.lists(st.lists(fields, min_size=1, max_size=4), max_size=14)
separators = st.sampled_from(["\t", ",", "|"])
flags = st.sampled_from(["", "n", "r", "nr"])


@st.composite
def key_options(draw):
    def part():
        first = draw(st.integers(1, 3))
        last = draw(st.sampled_from(["", f",{first}", f",{first + 1}", f",{first}.2"]))
        return f"-k{first}{draw(st.sampled_from(['', '', '.2']))}{last}{draw(flags)}"

    for_all = [f"-{letter}" for letter in draw(flags)]
    return " ".join(for_all + [part() for _ in range(draw(st.integers(0 if for_all else 1, 2)))])


def text_of(lines):
    return b"".join(line + b"\n" for line in lines)


def shell(command, lines):
    environment = os.environ | {"LC_ALL": "C"}
    return subprocess.check_output(command, input=text_of(lines), env=environment).split(b"\n")[:-1]


def cut(line, separator, key_fields):
    parts = line.split(separator.encode())
    return separator.encode().join(parts[:key_fields]), separator.encode().join(parts[key_fields:])


def defining(**properties):
    return [f"-D{name.replace('_', '.')}={value}" for name, value in properties.items()]


@settings(max_examples=60)
@given(
    rows,
    st.tuples(*[separators | st.just("::")] * 4),
    st.integers(1, 3),
    st.integers(1, 3),
    st.integers(9, 99),
)
def test_separators_and_key_field_counts(
    stream, rows, separators, map_fields, reduce_fields, split
):
    map_out, reduce_in, reduce_out, output = separators
    lines = [map_out.encode().join(row) for row in rows]
    properties = defining(
        stream_map_output_field_separator=map_out,
        stream_num_map_output_key_fields=map_fields,
        stream_reduce_input_field_separator=reduce_in,
        stream_reduce_output_field_separator=reduce_out,
        stream_num_reduce_output_key_fields=reduce_fields,
        mapred_textoutputformat_separator=output,
        mapred_max_split_size=split,
    )
    job = stream(text_of(lines), "-mapper 'tr B c' -reducer 'cat -n'", *properties)
    pairs = [cut(line, map_out, map_fields) for line in shell(["tr", "B", "c"], lines)]
    ordered = shell(["sort", "-s", "-t\2", "-k1,1"], map(b"\2".join, pairs))
    reduced = shell(["cat", "-n"], [line.replace(b"\2", reduce_in.encode()) for line in ordered])
    expected = [output.encode().join(cut(line, reduce_out, reduce_fields)) for line in reduced]
    assert job.parts == {"part-00000": text_of(expected)}


@settings(max_examples=120)
@given(rows, st.sampled_from([",", "|"]), key_options(), st.integers(20, 200))
def test_comparator_options(stream, rows, separator, options, split):
    lines = [separator.encode().join(row) for row in rows]
    properties = defining(
        map_output_key_field_separator=separator,
        mapreduce_partition_keycomparator_options=options,
        mapred_max_split_size=split,
    )
    job = stream(text_of(lines), f"-D {COMPARATOR}", *properties)
    expected = shell(["sort", "-s", f"-t{separator}", *options.split()], lines)
    assert job.parts["part-00000"] == text_of(line + b"\t" for line in expected)


@settings(max_examples=30)
@given(rows, st.integers(1, 2), st.integers(0, 1), st.booleans())
def test_partitioner_options(stream, rows, first, more, by_number):
    lines = [b",".join(row) for row in rows]
    properties = defining(
        map_output_key_field_separator=",",
        mapred_text_key_partitioner_options=f"-k{first},{first + more}",
    )
    order = ["-t,", "-k2,2n"] if by_number else []
    if by_number:
        properties += [f"-D{COMPARATOR}", "-Dmapred.text.key.comparator.options=-k2,2n"]
    job = stream(
        text_of(lines), "-partitioner KeyFieldBasedPartitioner -numReduceTasks 3", *properties
    )
    parts = [[line[:-1] for line in part.split(b"\n")[:-1]] for part in job.parts.values()]
    chosen = [
        {b",".join(line.split(b",")[first - 1 : first + more]) for line in part} for part in parts
    ]
    assert sum(map(len, chosen)) == len(set().union(*chosen))
    ordered = shell(["sort", "-s", *order], lines)
    assert parts == [[line for line in ordered if line in part] for part in parts]
    assert sum(map(len, parts)) == len(lines)
