"""The compiler runs a plain per-record function a column at a time."""
