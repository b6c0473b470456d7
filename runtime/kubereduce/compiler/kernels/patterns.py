"""These kernels run Python's regular expressions in Rust's engine, which Polars has.

Each set of characters in a pattern is spelled out by asking Python about the characters at hand,
so the engines cannot differ on Unicode or on case. Other constructs must mean the same in both.
"""

import operator
import re
from dataclasses import dataclass
from functools import lru_cache, partial
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns.buffers import Indexes, Mask, holds_any, mask_of
from kubereduce.compiler.calls import Method, Rows, call, kernel
from kubereduce.compiler.kernels.strings import ASCII, character_class, lists_of, runs_of
from kubereduce.compiler.vectors import Constant, Deferred, Dicts, Fixed, Strings, Vector, of_array

# Loading Polars takes as long as Python's engine does for about this many bytes.
_WORTH_LOADING_BYTES = 2**18
_MAX_ODD_SHARE = 0.05
_SETS = ("LITERAL", "NOT_LITERAL", "IN", "ANY")
_ANCHORS = {"AT_BEGINNING": r"\A", "AT_BEGINNING_STRING": r"\A", "AT_END": r"\z"}
_ANCHORS |= {"AT_END_STRING": r"\z", "AT_BOUNDARY": r"(?-u:\b)"}
_WORD = re.compile(r"\w")


class _UntranslatableError(Exception):
    pass


@dataclass(eq=False)
class Matches(Vector):
    """Each row is a match or None. A group that took no part is null."""

    found: Mask
    groups: list[Vector]
    method: Any
    texts: Vector

    def take(self, rows: Indexes) -> Vector:
        groups: list[Vector] = [Deferred(each, rows) for each in self.groups]
        return Matches(self.found[rows], groups, self.method, Deferred(self.texts, rows))

    def objects(self, size: int) -> list[Any]:
        return [*map(self.method, self.texts.objects(size))]

    def truth(self, size: int) -> Mask:
        return self.found


@lru_cache(256)
def _parse(pattern: re.Pattern[str]) -> Any:
    return _parser.parse(pattern.pattern, pattern.flags)


def _members(node: Any, pattern: re.Pattern[str], alphabet: str) -> list[str]:
    alone = _parser.SubPattern(_parse(pattern).state, [node])
    return [each[0] for each in _compiler.compile(alone, pattern.flags).finditer(alphabet)]


@lru_cache(256)
def _translate(pattern: re.Pattern[str], alphabet: str) -> str | None:
    def sequence(nodes: Any, is_repeated: bool = False) -> str:
        return "".join(one(node, is_repeated) for node in nodes)

    def one(node: Any, is_repeated: bool) -> str:
        match str(node[0]), node[1]:
            case name, _ if name in _SETS:
                return character_class(_members(node, pattern, alphabet))
            case "AT", anchor if str(anchor) in _ANCHORS:
                return _ANCHORS[str(anchor)]
            case "BRANCH", (_, branches):
                return f"(?:{'|'.join(sequence(each, is_repeated) for each in branches)})"
            # The engines differ on a group in a loop, and on a loop over what may be empty.
            case "SUBPATTERN", (group, 0, 0, inner) if not (group and is_repeated):
                return f"({'' if group else '?:'}{sequence(inner, is_repeated)})"
            case "MAX_REPEAT" | "MIN_REPEAT" as name, (least, most, inner) if inner.getwidth()[0]:
                bounds = f"{least},{'' if most == _parser.MAXREPEAT else most}"
                lazy = "?" * (name == "MIN_REPEAT")
                return f"(?:{sequence(inner, is_repeated or most > 1)}){{{bounds}}}{lazy}"
        raise _UntranslatableError

    try:
        return sequence(_parse(pattern))
    except _UntranslatableError:
        return None


class _Engine:
    """This loads Polars once the strings that it has been offered would repay that."""

    offered = 0

    @classmethod
    def run(cls, rows: Rows, pattern: re.Pattern[Any], strings: Strings, work: Any) -> Any:
        cls.offered += (texts := strings.array).nbytes
        if cls.offered < _WORTH_LOADING_BYTES or not isinstance(pattern.pattern, str):
            return None
        if (translated := _translate(pattern, ASCII + strings.non_ascii)) is None:
            return None
        # Line ends and wide letters are where anchors and word boundaries would differ.
        is_odd = np.zeros(len(texts), np.bool_)
        if ("\\A" in translated or "\\z" in translated) and holds_any(texts, b"\n"):
            is_odd |= mask_of(pc.match_substring(texts, "\n"))
        if "\\b" in translated and (letters := _WORD.findall(strings.non_ascii)):
            is_odd |= strings.rows_with(letters)
        if is_odd.mean() > _MAX_ODD_SHARE:
            return None
        rows.fail(is_odd)
        import polars

        try:
            return work(polars.Series(texts).str, translated).to_arrow()
        except polars.exceptions.PolarsError:  # The pattern is too large for it.
            return None


@kernel("match", "search", "fullmatch")
def _match(name: str, rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case Constant(re.Pattern() as pattern), Strings() as strings:
            frame = {"match": r"\A(?:{})", "search": "{}", "fullmatch": r"\A(?:{})\z"}[name]
            method = getattr(pattern, name)

            def extract(around: str) -> Any:
                def work(texts: Any, translated: str) -> Any:
                    return texts.extract_groups(frame.format(around.format(translated)))

                return _Engine.run(rows, pattern, strings, work)

            # An empty group at the end tells a match apart from one whose groups took no part.
            if (groups := extract("(?:{})()")) is None:
                return None
            *fields, marker = groups.flatten()
            whole = Deferred(lambda: _plain(extract("({})").flatten()[0]))
            parts = [whole, *(Deferred(partial(_plain, field)) for field in fields)]
            return Matches(mask_of(marker.is_valid()), [*parts], method, strings)
    return None


def _plain(texts: pa.Array) -> Vector:
    return of_array(texts.cast(pa.string()))


@kernel("findall")
def _find_all(rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case Constant(re.Pattern(groups=0, pattern=str()) as pattern), Strings() as strings:
            if (members := _run_members(pattern, ASCII + strings.non_ascii)) is not None:
                return runs_of(strings, members.__contains__)
            if _parse(pattern).getwidth()[0]:
                found = _Engine.run(rows, pattern, strings, lambda texts, p: texts.extract_all(p))
                return None if found is None else lists_of(found)
    return None


def _run_members(pattern: re.Pattern[str], alphabet: str) -> set[str] | None:
    r"""Return the characters whose runs a pattern such as `[a-z']+` or `\b\w+\b` finds."""
    nodes = [*_parse(pattern)]
    is_word = len(nodes) == 3 and str(nodes[0][1]) == str(nodes[2][1]) == "AT_BOUNDARY"
    match [(str(name), value) for name, value in (nodes[1:2] if is_word else nodes)]:
        case [("MAX_REPEAT", (1, _parser.MAXREPEAT, inner))] if (
            len(inner) == 1 and str(inner[0][0]) in _SETS
        ):
            members = {*_members(inner[0], pattern, alphabet)}
            words = {*re.findall(r"\w", alphabet, pattern.flags & re.ASCII)} if is_word else members
            return members if members == words and "\n" not in members else None
    return None


@kernel("sub")
def _substitute(rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case Constant(re.Pattern(pattern=str()) as pattern), Constant(
            str(new)
        ), Strings() as strings:
            if _parse(pattern).getwidth()[0] and len(new) < 16 and not {*new} & {"\\", "$"}:
                done = _Engine.run(
                    rows, pattern, strings, lambda texts, p: texts.replace_all(p, new)
                )
                return None if done is None else _plain(done)
    return None


@kernel(re.match, re.search, re.fullmatch, re.findall, re.sub)
def _with_pattern(function: Any, rows: Rows, *arguments: Vector) -> Vector | None:
    match function is re.sub, *arguments:
        case [False, Constant(source), Strings() as last, Constant(int(flags))]:
            rest: list[Vector] = [last]
        case [False, Constant(source), Strings() as last] | [
            True,
            Constant(source),
            _,
            Strings() as last,
        ]:
            rest, flags = [*arguments[1:]], 0
        case _:
            return None
    try:
        pattern = re.compile(source, flags)
    except re.error, TypeError, ValueError:
        return None
    return call(rows, Method(function.__name__), Constant(pattern), *rest)


@kernel("group", operator.getitem)
def _group(function: Any, rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case Matches() as matches, *names if all(isinstance(each, Constant) for each in names):
            numbers = dict(enumerate(range(len(matches.groups)))) | {
                **matches.method.__self__.groupindex
            }
            keys = [each.objects(1)[0] for each in names] or [0]
            if all(type(key) in (int, str) and key in numbers for key in keys):
                rows.fail(~matches.found)
                groups = [matches.groups[numbers[key]] for key in keys]
                return Fixed(groups) if len(groups) > 1 else groups[0].force()
    return None


@kernel("groups", "groupdict")
def _groups(name: str, rows: Rows, *arguments: Vector) -> Vector | None:
    match arguments:
        case [Matches(found, groups, method)]:
            rows.fail(~found)
            named = {key: groups[at] for key, at in method.__self__.groupindex.items()}
            return Fixed(groups[1:]) if name == "groups" else Dicts(named)
    return None


@kernel(operator.is_)
def _is_none(rows: Rows, left: Vector, right: Vector) -> Vector | None:
    match left, right:
        case Matches(found), Constant(None):
            return of_array(~found)
    return None
