"""Every table format is listed here."""

from kubereduce.formats.input.tables.delta import DeltaTable
from kubereduce.formats.input.tables.iceberg import IcebergTable
from kubereduce.formats.input.tables.table import Table

# A folder with the metadata of several formats has the first, unless the job names another.
TABLE_FORMATS: dict[str, type[Table]] = {each.name: each for each in (DeltaTable, IcebergTable)}
