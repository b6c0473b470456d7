"""This model is a job made of shell commands, as in Hadoop Streaming."""

import re
from typing import Annotated, NamedTuple

from pydantic import Field, field_validator

from kubereduce.spec.base import Model

Separator = Annotated[str, Field(min_length=1)]

_POSITION = r"([1-9]\d*)(?:\.(\d+))?([nr]*)"
_OPTION = re.compile(rf"\s*-(?:k\s*{_POSITION}(?:,{_POSITION})?|([nr]+))(?:\s+|$)")


class KeyPart(NamedTuple):
    """This is a part of a key, as `sort -k` gives it. Fields and characters count from 1."""

    first_field: int = 1
    first_character: int = 1
    # Zero is the key's end, and the field's.
    last_field: int = 0
    last_character: int = 0
    numeric: bool = False
    reverse: bool = False


def parse_key_options(options: str) -> list[KeyPart]:
    if _OPTION.sub("", options).strip():
        raise ValueError(f"{options!r} is not made of -n, -r and -k F[.C][nr][,F[.C][nr]]")
    matches = _OPTION.findall(options)
    for_all = "".join(match[-1] for match in matches)
    parts = []
    for first, start, flags, last, end, more_flags, _ in matches:
        if first:
            flags = flags + more_flags or for_all
            numbers = int(first), max(1, int(start or 1)), int(last or 0), int(end or 0)
            parts.append(KeyPart(*numbers, "n" in flags, "r" in flags))
    return parts or [KeyPart(numeric="n" in for_all, reverse="r" in for_all)]


class Streaming(Model):
    mapper: str | None = Field(default=None, description="The map command. Unset: as `cat`.")
    combiner: str | None = Field(default=None, description="The combine command.")
    reducer: str | None = Field(
        default=None, description="The reduce command, or `aggregate`. Unset: the sorted pairs."
    )
    files: list[str] = Field(
        default=[], description="Side files for the working folder; `PATH#NAME` renames one."
    )
    archives: list[str] = Field(
        default=[], description="Zip or tar files, each unpacked into a folder of its name."
    )
    requirements: list[str] = Field(
        default=[], description="pip requirements, for the commands' `python` and `python3`."
    )
    env: dict[str, str] = Field(default={}, description="Variables for the commands.")
    pass_keys: bool | None = Field(
        default=None,
        description="Give the mapper each record's key too. Unset: only for `keyvalue` input.",
    )
    key_value_separator: Separator = Field(
        default="\t", description="What ends the key in a line of `keyvalue` input."
    )
    map_input_separator: Separator = Field(
        default="\t", description="Between key and value on the mapper's input."
    )
    map_output_separator: Separator = Field(
        default="\t", description="Between fields on the mapper's output."
    )
    map_output_key_fields: int = Field(
        default=1, ge=1, description="How many of those fields are the key."
    )
    reduce_input_separator: Separator = Field(
        default="\t", description="Between key and value on the reducer's and combiner's input."
    )
    reduce_output_separator: Separator = Field(
        default="\t", description="Between fields on their output."
    )
    reduce_output_key_fields: int = Field(
        default=1, ge=1, description="How many of those fields are the key."
    )
    output_separator: str = Field(default="\t", description="Between key and value in the parts.")
    key_field_separator: Separator = Field(
        default="\t", description="Between a key's fields, for the next two options."
    )
    partition_options: str | None = Field(
        default=None, description="What of the key picks the reducer, such as `-k1,2`."
    )
    sort_options: str | None = Field(
        default=None, description="How keys sort, such as `-k1,1 -k2,2nr`. Unset: as bytes."
    )
    lazy_output: bool = Field(default=False, description="Write no empty parts.")
    non_zero_exit_is_failure: bool = Field(
        default=True, description="Whether a command's exit code can fail its task."
    )

    @field_validator("partition_options", "sort_options")
    @classmethod
    def _are_key_options(cls, options: str | None) -> str | None:
        parse_key_options(options or "")
        return options
