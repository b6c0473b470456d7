"""Write an Arrow table in each table format, with that format's own library."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa


def write_delta(table: pa.Table, folder: Path) -> None:
    from deltalake import write_deltalake

    write_deltalake(folder, table)


def write_iceberg(table: pa.Table, folder: Path) -> None:
    from pyiceberg.catalog.memory import InMemoryCatalog

    location = f"file://{folder.resolve()}"
    catalog = InMemoryCatalog("benchmarks", warehouse=location)
    catalog.create_namespace("benchmarks")
    catalog.create_table("benchmarks.rows", table.schema, location).append(table)


TABLES: dict[str, Callable[[pa.Table, Path], None]] = {
    "delta": write_delta,
    "iceberg": write_iceberg,
}
