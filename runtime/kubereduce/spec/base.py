"""What all models share: camelCase JSON, no unknown fields, and Kubernetes quantities."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, WithJsonSchema
from pydantic.alias_generators import to_camel

_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_UNITS |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
BYTES_PATTERN = r"^([0-9]+(?:\.[0-9]+)?)(k|M|G|T|Ki|Mi|Gi|Ti)?$"
QUANTITY_PATTERN = r"^([0-9]+(?:\.[0-9]+)?)(m|k|M|G|T|Ki|Mi|Gi|Ti)?$"


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        defer_build=True,
        extra="forbid",
        frozen=True,
        serialize_by_alias=True,
        validate_by_name=True,
    )

    def to_json(self) -> dict[str, Any]:
        """The model as a manifest would spell it, without the fields left at their defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)


def parse_quantity(quantity: int | str) -> Decimal:
    match = re.fullmatch(QUANTITY_PATTERN, str(quantity))
    if not match:
        raise ValueError(f"{quantity!r} is not a quantity; write one like 2, 500m or 4Gi")
    number = Decimal(match[1])
    return number / 1000 if match[2] == "m" else number * _UNITS[match[2] or ""]


def parse_bytes(quantity: int | str) -> int:
    size = int(parse_quantity(quantity)) if re.fullmatch(BYTES_PATTERN, str(quantity)) else 0
    if size < 1:
        raise ValueError(f"{quantity!r} is not a size; write a number of bytes, or one like 128Mi")
    return size


def _checked_size(quantity: int | str) -> int | str:
    parse_bytes(quantity)
    return quantity


def _int_or_string(pattern: str) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [{"type": "integer"}, {"type": "string", "pattern": pattern}]})


ByteSize = Annotated[int | str, AfterValidator(_checked_size), _int_or_string(BYTES_PATTERN)]
Quantity = Annotated[int | str, _int_or_string(QUANTITY_PATTERN)]


def source_and_name(side_file: str) -> tuple[str, str]:
    """The halves of `PATH#NAME`. A `#` in the name of a folder is just that."""
    source, mark, name = side_file.rpartition("#")
    return (source, name) if mark and "/" not in name else (side_file, "")
