"""Give an Avro schema its Arrow types, and prepare it for fastavro."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any

import pyarrow as pa

from kubereduce.columns.arrow_values import python_values

_PRIMITIVES = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
_UNITS = {"millis": "ms", "micros": "us", "nanos": "ns"}
_TIMES = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    **{("long", f"timestamp-{n}"): pa.timestamp(unit, "UTC") for n, unit in _UNITS.items()},
    **{("long", f"local-timestamp-{n}"): pa.timestamp(unit) for n, unit in _UNITS.items()},
}


class FarTime(str):
    """This is the text of a time that Python cannot hold, so that its record can be set aside."""


class _IrregularError(Exception):
    """No Arrow type gives back exactly these values."""


class AvroSchema:
    """Arrow makes times of the stored numbers. In a column with no Arrow type, fastavro does."""

    def __init__(self, declared: Any) -> None:
        import fastavro

        self._named: dict[str, Any] = {}
        self._defined: set[str] = set()
        self.has_python_times = False
        root: Any = fastavro.parse_schema(declared, self._named)
        self.is_record = _kind(root) in ("record", "error") and bool(root["fields"])
        # A value is stored just as a record with that one field is.
        fields: Any = root["fields"] if self.is_record else [{"name": "value", "type": root}]
        self.types: dict[str, pa.DataType | None] = {
            field["name"]: self._column_type(field["type"]) for field in fields
        }
        fields = [
            {"name": f["name"], "type": self._prepared(f["type"], self.types[f["name"]] is None)}
            for f in fields
        ]
        row = {"type": "record", "name": "row", "fields": fields}
        self.row = fastavro.parse_schema(row)
        self.rows = fastavro.parse_schema(
            {
                "type": "record",
                "name": "rows",
                "fields": [{"name": "rows", "type": {"type": "array", "items": row}}],
            }
        )

    def _column_type(self, schema: Any) -> pa.DataType | None:
        with suppress(_IrregularError):
            return self._arrow_type(schema, ())
        return None

    def _arrow_type(self, schema: Any, inside: tuple[str, ...]) -> pa.DataType:
        if isinstance(schema, str):
            is_named = schema not in _PRIMITIVES
            return (
                self._arrow_type(self._named[schema], inside) if is_named else _PRIMITIVES[schema]
            )
        match kind := _kind(schema):
            case "union":
                if len(branches := [each for each in schema if _kind(each) != "null"]) > 1:
                    raise _IrregularError
                return self._arrow_type(branches[0], inside) if branches else pa.null()
            case "record" | "error":
                if schema["name"] in inside or not schema["fields"]:
                    raise _IrregularError
                inside = (*inside, schema["name"])
                fields = schema["fields"]
                return pa.struct({f["name"]: self._arrow_type(f["type"], inside) for f in fields})
            case "array":
                return pa.list_(self._arrow_type(schema["items"], inside))
            case "map":
                return pa.map_(pa.string(), self._arrow_type(schema["values"], inside))
            case "enum":
                return pa.string()
            case "bytes" | "fixed" if _is_decimal(schema):
                if (precision := schema["precision"]) > 76:
                    raise _IrregularError
                decimal = pa.decimal128 if precision <= 38 else pa.decimal256
                return decimal(precision, schema.get("scale", 0))
            case "fixed":
                return pa.binary()
        return _TIMES.get((kind, schema.get("logicalType"))) or self._arrow_type(kind, inside)

    def _prepared(self, schema: Any, in_python: bool) -> Any:
        """A named type may serve both kinds of column, so each kind gets its own copy."""
        if isinstance(schema, list):
            return [self._prepared(each, in_python) for each in schema]
        if isinstance(schema, str):
            is_named = schema not in _PRIMITIVES
            return self._prepared(self._named[schema], in_python) if is_named else schema
        kind, logical = schema["type"], schema.get("logicalType")
        if kind in ("array", "map"):
            inner = "items" if kind == "array" else "values"
            return {"type": kind, inner: self._prepared(schema[inner], in_python)}
        if in_python and (dtype := _TIMES.get((kind, logical))):
            from fastavro.read import LOGICAL_READERS

            # The name is our own, so that a job's own use of fastavro is not affected.
            LOGICAL_READERS[f"{kind}-kubereduce-{logical}"] = partial(_python_time, dtype)
            self.has_python_times = True
            return {"type": kind, "logicalType": f"kubereduce-{logical}"}
        kept = ("type", "size", "symbols")
        decimal = ("logicalType", "precision", "scale") if _is_decimal(schema) else ()
        copy = {key: schema[key] for key in (*kept, *decimal) if key in schema}
        if kind in _PRIMITIVES:
            return copy if decimal else kind
        name = f"{'python' if in_python else 'arrow'}.{schema['name']}"
        if name in self._defined:
            return name
        self._defined.add(name)
        if "fields" in schema:
            copy["fields"] = [
                {"name": field["name"], "type": self._prepared(field["type"], in_python)}
                for field in schema["fields"]
            ]
        return copy | {"name": name}


def _kind(schema: Any) -> Any:
    if isinstance(schema, list):
        return "union"
    return schema if isinstance(schema, str) else schema["type"]


def _is_decimal(schema: dict[str, Any]) -> bool:
    return schema.get("logicalType") == "decimal" and "precision" in schema


def _python_time(dtype: pa.DataType, count: int, *_: Any) -> Any:
    try:
        if dtype == pa.date32():
            return date(1970, 1, 1) + timedelta(count)
        if pa.types.is_timestamp(dtype) and dtype.unit != "ns":
            micros = count * 1000 if dtype.unit == "ms" else count
            return datetime(1970, 1, 1, tzinfo=dtype.tz and UTC) + timedelta(microseconds=micros)
        return python_values(pa.array([count], dtype))[0]
    except OverflowError, ValueError:
        return FarTime(pa.scalar(count, dtype).cast(pa.string()).as_py())


def far_time_in(value: Any) -> FarTime | None:
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return next(filter(None, map(far_time_in, inner)), None)
    return value if isinstance(value, FarTime) else None
