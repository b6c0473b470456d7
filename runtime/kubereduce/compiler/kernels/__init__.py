"""Kernels make common calls on whole columns. Importing a module enters its own in the table."""

from kubereduce.compiler.kernels import collections, numbers, patterns, strings, times

__all__ = ["collections", "numbers", "patterns", "strings", "times"]
