"""A table format says which Parquet files make up a table, and how their rows are to be read."""
