"""The pyiceberg library decodes an Iceberg table's metadata, which we fetch from the store."""

import gzip
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, Self, cast

import pyarrow as pa

from kubereduce.errors import JobError
from kubereduce.formats.input.file_split import Deletes, TableFile
from kubereduce.formats.input.tables.deletes import position_deletes
from kubereduce.formats.input.tables.schema import column, literal, pack
from kubereduce.formats.input.tables.table import DataFile, Table, plain_path
from kubereduce.storage import Entry, join, store_for
from kubereduce.storage.prefetch import prefetch_map

_FORMAT_VERSION = 3
_HINT = "version-hint.text"
_EQUALITY_DELETES = 2
_DELETED = 2
_VERSIONS_TO_COMPARE = 8
_SMALL_TYPES = {"large_string": pa.string(), "large_binary": pa.binary()}


class IcebergTable(Table):
    name = "iceberg"
    title = "Iceberg"
    libraries = ("pyiceberg", "pyroaring")
    metadata_folder = "metadata"
    marker = re.compile(r"(?:v(\d+)|(\d+)-[\da-f-]{36})(?:\.gz)?\.metadata\.json(?:\.gz)?")

    @classmethod
    def possible_folders(cls, folder: str) -> Iterator[str]:
        """Data files lie below `data`, or in the partition folders of a table made from Hive's."""
        yield from (folder[: found.start()] for found in re.finditer("(?<!/)/data(?=/|$)", folder))
        yield re.sub("(/[^/]*=[^/]*)*$", "", folder)

    @classmethod
    def named_by(cls, path: str, is_requested: bool) -> Self | None:
        folder, _, name = path.rpartition("/")
        # Other tools also name files `*.metadata.json`.
        if name.removesuffix(".gz").endswith(".metadata.json") and (
            is_requested
            or cls.marked_by(path)
            or b'"table-uuid"' in store_for(path).read(path, 0, 2**12)
        ):
            return cls(folder.removesuffix(f"/{cls.metadata_folder}"), path)
        return None

    def data_files(self) -> Iterator[DataFile]:
        from pyiceberg.transforms import IdentityTransform

        current = self.pin(self.version_file) if self.version_file else self._last()
        metadata = self._metadata(current)
        fields, mapping, specs = metadata.schema().fields, metadata.name_mapping(), metadata.specs()
        columns = {field.field_id: _column(field, mapping) for field in fields}
        schema, entries = pack(columns.values()), self._entries(metadata)
        deletes = self._deletes([each for each in entries if each.content], metadata.location)
        for file in (each for each in entries if not each.content):
            if file.file_format.upper() != "PARQUET":
                raise self.unsupported(f"{file.file_format} data files, such as {file.file_path}")
            constants = {
                source.name: literal(file.partition[at], source.type)
                for at, field in enumerate(specs[file.spec_id].fields)
                if isinstance(field.transform, IdentityTransform)
                and (source := columns.get(field.source_id)) is not None
            }
            own = [each for number, each in deletes[file.file_path] if number >= file.sequence]
            yield DataFile(
                self._path(file.file_path, metadata.location),
                file.file_size_in_bytes,
                (file.spec_id, repr(file.partition)),
                TableFile(schema, constants, own),
            )

    def _last(self) -> Entry:
        """Return the current metadata file. Only a catalog knows it if the folder leaves doubt."""
        files = {file.path.rpartition("/")[2]: file for file in self.metadata_files()}
        versions: dict[int, list[Entry]] = defaultdict(list)
        for name, file in sorted(files.items()):
            if found := self.marker.fullmatch(name):
                versions[int(found[1] or found[2])].append(file)
        version = max(versions)
        if hint := files.get(_HINT):
            text = store_for(hint.path).read(hint.path).decode(errors="replace").strip()
            if named := files.get(text) or files.get(f"{text}.metadata.json"):
                return named
            if not text.isdecimal() or (version := int(text)) not in versions:
                raise self.damaged(hint.path, f"no metadata file has its version {text!r:.80}")
            # A Hadoop table commits by creating the next version, and only then updates the hint.
            while any(f"/v{version + 1}." in file.path for file in versions.get(version + 1, ())):
                version += 1
        last, *rivals = versions[version]
        if not hint and not rivals:
            # A table that was dropped may have left higher versions than its successor has.
            doubtful = [
                file
                for number, same in sorted(versions.items())
                for file in same
                if number < version and (len(same) > 1 or number == min(versions))
            ][:_VERSIONS_TO_COMPARE]
            own, *ids = (self._json(file).get("table-uuid") for file in [last, *doubtful])
            rivals = [file for file, other in zip(doubtful, ids, strict=True) if other != own]
        if rivals:
            raise JobError(
                f"either {last.path} or {rivals[0].path} may lead to the current version of {self}."
                " Ask its catalog for the current metadata file, and give that in input.paths."
            )
        return last

    def _json(self, file: Entry) -> dict[str, Any]:
        data = self.read(file)
        with self.naming_damage(file.path):
            return dict(json.loads(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data))

    def _metadata(self, file: Entry) -> Any:
        from pyiceberg.table.metadata import TableMetadataUtil

        fields = self._json(file)
        with self.naming_damage(file.path):
            if fields["format-version"] > _FORMAT_VERSION:
                raise self.unsupported(f"the format version {fields['format-version']}")
            if fields.get("encryption-keys"):
                raise self.unsupported("encryption")
            if '"type": "variant"' in json.dumps(fields.get("schemas")):
                raise self.unsupported("a column of the type variant")
            metadata = TableMetadataUtil.parse_raw(json.dumps(fields))
            if metadata.current_snapshot_id is not None and not metadata.current_snapshot():
                raise ValueError("it lacks its current snapshot")
        return metadata

    def _entries(self, metadata: Any) -> list[Any]:
        """Return the live data files and delete files of the current snapshot."""
        from pyiceberg.manifest import MANIFEST_ENTRY_SCHEMAS, MANIFEST_LIST_FILE_SCHEMAS

        if not (snapshot := metadata.current_snapshot()):
            return []

        def entries_of(manifest: Any) -> list[Any]:
            if manifest.key_metadata:
                raise self.unsupported("encryption")
            path = self._path(manifest.manifest_path, metadata.location)
            rows = self._avro(self.pin(path, manifest.manifest_length), MANIFEST_ENTRY_SCHEMAS[3])
            kind = MANIFEST_ENTRY_SCHEMAS[3].find_type("data_file")
            files = []
            for row in (row for row in rows if row.status != _DELETED):
                files.append(file := _named(row.data_file, kind))
                # An entry inherits the sequence number of the manifest that added it.
                own, file.spec_id = row.sequence_number, manifest.partition_spec_id
                file.sequence = (manifest.sequence_number or 0) if own is None else own
            return files

        listed = self.pin(self._path(snapshot.manifest_list, metadata.location))
        manifests = self._avro(listed, MANIFEST_LIST_FILE_SCHEMAS[2])
        files = [file for found in prefetch_map(entries_of, manifests, 4) for file in found]
        # Nothing else shows that the list was cut off between two of its blocks.
        totals = snapshot.summary.additional_properties if snapshot.summary else {}
        expected = sum(int(totals.get(f"total-{kind}-files", 0)) for kind in ("data", "delete"))
        if len(files) < expected:
            raise self.damaged(listed.path, f"it leads to {len(files):,} files of {expected:,}")
        return files

    def _avro(self, file: Entry, schema: Any) -> list[Any]:
        from pyiceberg.avro.file import AvroFile

        data = self.read(file)
        source = cast(Any, SimpleNamespace(open=lambda: io.BytesIO(data)))
        with self.naming_damage(file.path):
            # The library takes a file that is cut off for a shorter one.
            if not data.endswith(_sync_marker(data)):
                raise ValueError("it is cut off")
            with AvroFile[Any](source, schema) as rows:
                return [_named(row, schema) for row in rows]

    def _deletes(self, files: list[Any], location: str) -> dict[str, list[tuple[int, Deletes]]]:
        """Return the deletes of each data file, with their sequence numbers."""

        def targets(file: Any) -> list[tuple[str, Deletes]]:
            if file.content == _EQUALITY_DELETES:
                advice = "Apply them to its data files first, as rewrite_data_files does"
                raise self.unsupported(f"equality deletes, such as {file.file_path}", advice)
            entry = Entry(self._path(file.file_path, location), file.file_size_in_bytes, "")
            if file.file_format.upper() == "PUFFIN":
                start, size = file.content_offset, file.content_size_in_bytes
                return [(file.referenced_data_file, Deletes(entry, start, start + size))]
            if file.file_format.upper() != "PARQUET":
                raise self.unsupported(f"{file.file_format} delete files, such as {file.file_path}")
            if not (paths := [*filter(None, [file.referenced_data_file])]):
                self.metadata.append(entry := self.pin(entry.path, entry.size))
                with self.naming_damage(entry.path):
                    paths = position_deletes(entry)["file_path"].unique().to_pylist()
            return [(path, Deletes(entry, data_file=path)) for path in paths]

        deletes = defaultdict(list)
        for file, found in zip(files, prefetch_map(targets, files, 4), strict=True):
            for path, each in found:
                deletes[path].append((file.sequence, each))
        return deletes

    def _path(self, uri: str, location: str) -> str:
        """Paths are absolute, so those of a table that was copied still name the original."""
        path, original = plain_path(uri), join(plain_path(location), "")
        # A metadata file that lies anywhere else does not show where its table is.
        is_in_place = (self.version_file or "").rpartition("/")[0] != self.folder
        if is_in_place and path.startswith(original):
            return join(self.folder, path[len(original) :].lstrip("/"))
        return self.external(uri)


def _sync_marker(data: bytes) -> bytes:
    """Read an Avro header with the decoder that checks for the end of the file."""
    from pyiceberg.avro.decoder import StreamingBinaryDecoder
    from pyiceberg.avro.file import META_SCHEMA
    from pyiceberg.avro.resolver import construct_reader

    return construct_reader(META_SCHEMA).read(StreamingBinaryDecoder(data))[2]


def _named(record: Any, struct: Any) -> Any:
    """Name a record's fields, but for the statistics, which would fill the plan's memory."""
    names = enumerate(field.name for field in struct.fields)
    unused = ("_counts", "_bounds", "_sizes", "_offsets")
    return SimpleNamespace(**{name: record[at] for at, name in names if not name.endswith(unused)})


def _column(field: Any, mapping: Any) -> pa.Field:
    """`mapping` has the names of this field and its siblings in files that have no field ids."""
    from pyiceberg.io.pyarrow import schema_to_pyarrow
    from pyiceberg.types import ListType, MapType, StructType

    names = inner = None
    if mapping is not None:
        own = [each for each in mapping if each.field_id == field.field_id]
        names, inner = (own[0].names, own[0].fields) if own else ([], [])
    match declared := field.field_type:
        case StructType():
            dtype = pa.struct([_column(each, inner) for each in declared.fields])
        case ListType():
            dtype = pa.list_(_column(declared.element_field, inner).type)
        case MapType():
            parts = (declared.key_field, declared.value_field)
            dtype = pa.map_(*(_column(each, inner).type for each in parts))
        case _:
            dtype = schema_to_pyarrow(declared)
            dtype = _SMALL_TYPES.get(str(dtype), dtype)
    return column(field.name, dtype, field.field_id, names, field.initial_default)
