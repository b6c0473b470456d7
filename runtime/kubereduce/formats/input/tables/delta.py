"""The deltalake library replays a copy of a Delta table's log, so it never calls a store."""

import json
import re
from base64 import b64encode, z85decode
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote
from uuid import UUID

import pyarrow as pa

from kubereduce.formats.input.file_split import Deletes, TableFile
from kubereduce.formats.input.tables.schema import column, literal, pack
from kubereduce.formats.input.tables.table import DataFile, Table
from kubereduce.storage import Entry, join
from kubereduce.storage.prefetch import prefetch_map

_READER_VERSION = 3
# The variant features matter only to a variant column, which is refused for its type.
_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantType",
}
_TYPES = {
    "string": pa.string(),
    "binary": pa.binary(),
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    "void": pa.null(),
}
_ACTIONS = ("protocol", "metaData", "sidecar")


class DeltaTable(Table):
    name = "delta"
    title = "Delta"
    libraries = ("deltalake", "pyroaring")
    metadata_folder = "_delta_log"
    marker = re.compile(
        r"(?P<version>\d{20})"
        r"(?P<checkpoint>\.checkpoint(\.\d{10}\.(?P<parts>\d{10})|\.[\da-f-]{36})?)?\.(json|parquet)"
    )

    @classmethod
    def possible_folders(cls, folder: str) -> Iterator[str]:
        """Data files lie in partition folders, or under a random prefix of two characters."""
        yield folder
        while re.search(r"/([^/]*=[^/]*|\w\w)$", folder) and not re.fullmatch(r"\w+://\w+", folder):
            yield (folder := folder.rpartition("/")[0])

    def data_files(self) -> Iterator[DataFile]:
        import deltalake

        # After one file has failed, other threads may still be copying theirs.
        with TemporaryDirectory(ignore_cleanup_errors=True) as copy:
            latest = self._copy_log(Path(copy, self.metadata_folder))
            self._check(latest["protocol"], latest["metaData"])
            mapping = dict(latest["metaData"].get("configuration") or {})
            mode = mapping.get("delta.columnMapping.mode", "none").lower()
            columns = self._type(json.loads(latest["metaData"]["schemaString"]), mode)
            added = pa.table(deltalake.DeltaTable(copy).get_add_actions())
        partitioned = latest["metaData"]["partitionColumns"]
        # The log has the last word on a partition value, also if the data file has that column.
        schema = pack(
            column(each.name, each.type, stored_names=[]) if each.name in partitioned else each
            for each in columns
        )
        needed = {"path", "size_bytes", "partition", "deletion_vector"} & {*added.column_names}
        for batch in added.select([*needed]).to_batches():
            for add in batch.to_pylist():
                values = add.get("partition") or {}
                constants = {
                    name: literal(values[name], columns[name].type) for name in partitioned
                }
                deletes = [self._deletes(vector)] if (vector := add.get("deletion_vector")) else []
                table = TableFile(schema, constants, deletes)
                yield DataFile(self._path(add["path"]), add["size_bytes"], str(constants), table)

    def _log(self) -> list[Entry]:
        """Return the latest complete checkpoint, and the commits after it."""
        commits: dict[int, Entry] = {}
        checkpoints: dict[tuple[int, int, str], list[Entry]] = defaultdict(list)
        for file in self.metadata_files():
            name = file.path.removeprefix(join(self.folder, self.metadata_folder, ""))
            if (found := self.marker.fullmatch(name)) and found["checkpoint"]:
                parts = int(found["parts"] or 1)
                checkpoints[int(found["version"]), parts, name if parts == 1 else ""].append(file)
            elif found:
                commits[int(found["version"])] = file
        complete = [key for key, files in checkpoints.items() if len(files) == key[1]]
        start = max(complete, default=(-1, 0, ""))
        last = max([*commits, *(version for version, _, _ in checkpoints)])
        return checkpoints[start] + [
            commits.get(version)
            or self.pin(join(self.folder, self.metadata_folder, f"{version:020}.json"))
            for version in range(start[0] + 1, last + 1)
        ]

    def _copy_log(self, target: Path) -> dict[str, Any]:
        """Return the latest protocol and metadata, which must be checked before the replay."""
        (target / "_sidecars").mkdir(parents=True)
        log = join(self.folder, self.metadata_folder, "")

        def fetch(file: Entry) -> list[tuple[str, Any]]:
            (target / file.path.removeprefix(log)).write_bytes(data := self.read(file))
            with self.naming_damage(file.path):
                return _actions(data, file.path.endswith(".json"))

        actions = [action for found in prefetch_map(fetch, self._log(), 4) for action in found]
        sidecars = [unquote(action["path"]) for kind, action in actions if kind == "sidecar"]
        # The library would follow any other path by itself.
        if elsewhere := [path for path in sidecars if re.search("[/:]", path)]:
            raise self.unsupported(f"a checkpoint sidecar with a path, {elsewhere[0]}")
        list(prefetch_map(lambda name: fetch(self.pin(f"{log}_sidecars/{name}")), sidecars, 4))
        latest = dict(actions)
        if missing := [kind for kind in ("protocol", "metaData") if kind not in latest]:
            raise self.damaged(log, f"it has no {missing[0]} action")
        return latest

    def _check(self, protocol: dict[str, Any], metadata: dict[str, Any]) -> None:
        if protocol["minReaderVersion"] > _READER_VERSION:
            raise self.unsupported(f"the reader version {protocol['minReaderVersion']}")
        for feature in protocol.get("readerFeatures") or ():
            if feature.removesuffix("-preview") not in _READER_FEATURES:
                raise self.unsupported(f"the reader feature {feature}")
        if (provider := metadata["format"]["provider"]) != "parquet":
            raise self.unsupported(f"{provider} data files")

    def _type(self, declared: Any, mode: str) -> pa.DataType:
        match declared:
            case {"type": "struct", "fields": fields}:
                return pa.struct([self._column(field, mode) for field in fields])
            case {"type": "array", "elementType": element}:
                return pa.list_(self._type(element, mode))
            case {"type": "map", "keyType": key, "valueType": value}:
                return pa.map_(self._type(key, mode), self._type(value, mode))
            case str() if digits := re.fullmatch(r"decimal\((\d+), *(\d+)\)", declared):
                return pa.decimal128(*map(int, digits.groups()))
            case str() if declared in _TYPES:
                return _TYPES[declared]
        raise self.unsupported(f"a column of the type {declared}")

    def _column(self, field: dict[str, Any], mode: str) -> pa.Field:
        name, dtype = field["name"], self._type(field["type"], mode)
        if mode == "id":
            return column(name, dtype, field["metadata"]["delta.columnMapping.id"])
        stored = name if mode == "none" else field["metadata"]["delta.columnMapping.physicalName"]
        return column(name, dtype, stored_names=[stored])

    def _path(self, uri: str) -> str:
        is_absolute = re.match(r"(\w+:)?/", uri)
        return self.external(unquote(uri)) if is_absolute else join(self.folder, unquote(uri))

    def _deletes(self, vector: dict[str, Any]) -> Deletes:
        kind, text, size = vector["storageType"], vector["pathOrInlineDv"], vector["sizeInBytes"]
        if kind == "i":
            return Deletes(inline=b64encode(z85decode(text)[:size]).decode())
        if kind == "u":
            name = f"deletion_vector_{UUID(bytes=z85decode(text[-20:]))}.bin"
            path = join(self.folder, *filter(None, [text[:-20], name]))
        else:
            path = self._path(text)
        start = vector["offset"] or 1  # The file's first byte is its format version.
        return Deletes(Entry(path, 0, ""), start, start + size + 8)


def _actions(data: bytes, is_json: bool) -> list[tuple[str, Any]]:
    """Return the actions of a log file that are not about data files."""
    import pyarrow.parquet as pq

    if not data.strip():
        raise ValueError("it is empty")
    if is_json:
        rows = map(json.loads, filter(bytes.strip, data.splitlines()))
        return [(kind, row[kind]) for row in rows for kind in _ACTIONS if row.get(kind)]
    file = pq.ParquetFile(pa.BufferReader(data))
    table = file.read([kind for kind in _ACTIONS if kind in file.schema_arrow.names])
    return [(k, each) for k in table.column_names for each in table[k].drop_null().to_pylist()]
