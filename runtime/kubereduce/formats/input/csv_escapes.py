"""Tell from a CSV row that it has escapes which the job's settings do not describe."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.columns.buffers import Mask, holds_any, mask_of
from kubereduce.formats.input.csv_rows import SET_ESCAPE, CsvSyntax, in_pattern
from kubereduce.spec.io import Csv

_SET_UNQUOTED = (
    "Set input.csv.escapeUnquoted to true if it is an escape there, as MySQL, Redshift and Hive "
    "write it, or to false if it is plain text, as Spark writes it."
)
# The last backslash of an odd run escapes what follows.
_ESCAPE = r"(?:^|[^\\])(?:\\\\)*\\"


def doubtful_escape(rows: pa.Array, syntax: CsvSyntax, settings: Csv) -> tuple[int, str] | None:
    """Return the first row that could be misread and still look right, with the advice."""
    delimiter = in_pattern(syntax.delimiter)
    if not (syntax.quoting and holds_any(rows, (syntax.escape or "\\").encode())):
        return None
    if settings.escape is None:
        # In `"a\""` the last two quotes would pass for a doubled one, and join the next row on.
        field = rf'(?:"(?:[^"\\]|\\.)*"|[^"{delimiter}\r\n]*)'
        found = _matches(rows, r'\\"')
        suspects = rows.filter(found)
        found[found.copy()] = _matches(suspects, f'{_ESCAPE}"') & _matches(
            suspects, rf"^(?:{field}{delimiter})*{field}(?:[\r\n]|$)"
        )
        advice = f"a quote in this row seems to be escaped. {SET_ESCAPE}"
    elif syntax.escape and settings.escape_unquoted is None:
        # Only plain text has a backslash before a letter, so `C:\dir\` leaves no doubt.
        escape = in_pattern(syntax.escape)
        text = f"[^{delimiter}{escape}]*"
        field = f'(?:"(?:[^"{escape}]|""|{escape}.)*" *|[^"{delimiter}][^{delimiter}]*|)'
        escapes = f'(?:(?:{escape}["{escape}]{text})+{escape}?|{escape})'
        found = _matches(
            rows,
            f'^(?:{field}{delimiter})*(?:[^"{delimiter}{escape}]{text})?{escapes}'
            rf"(?:{delimiter}|[\r\n]*$)",
        )
        advice = f"this row has {syntax.escape} outside quotes. {_SET_UNQUOTED}"
    else:
        return None
    return (int(np.argmax(found)), advice) if found.any() else None


def may_be_escaped(text: str, syntax: CsvSyntax) -> bool:
    """Tell whether a backslash stands before a character that shapes the row."""
    quote = '"' * syntax.quoting
    return bool(re.search(rf"{_ESCAPE}[{quote}{in_pattern(syntax.delimiter)}\r\n]", text))


def _matches(rows: pa.Array, pattern: str) -> Mask:
    return mask_of(pc.match_substring_regex(rows, f"(?s){pattern}"))
