"""The `name=value/` folders of `output.partitionBy`, spelled as Hive, Spark and DuckDB do."""

from collections.abc import Mapping
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from kubereduce.errors import JobError
from kubereduce.formats.conversion import texts_of

NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"
MAX_NAME_BYTES = 255


def folders_of(columns: Mapping[str, pa.Array]) -> pa.Array:
    """Each row's folder, like `year=2024/city=New%20York/`."""
    names = []
    for name, column in columns.items():
        values = texts_of(column).dictionary_encode(null_encoding="encode")
        spelled = [_folder(name, value) for value in values.dictionary.to_pylist()]
        names.append(pa.array(spelled, pa.string()).take(values.indices))
    return pc.binary_join_element_wise(*names, "")


def _folder(name: str, value: bytes | None) -> str:
    text = NULL_VALUE if value is None else quote(value, safe="")
    if value is not None and text.upper() in (NULL_VALUE, "NULL"):
        text = f"%{value[0]:02X}{text[1:]}"  # Or it would be read back as null.
    folder = f"{quote(name, safe='')}={text}"
    if len(folder) > MAX_NAME_BYTES:
        raise JobError(
            f"the folder {folder:.80}... would have a name of more than {MAX_NAME_BYTES} bytes. "
            "Choose a column with shorter values for output.partitionBy."
        )
    return f"{folder}/"
