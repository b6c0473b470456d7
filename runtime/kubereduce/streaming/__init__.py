"""Hadoop Streaming: commands for mapper, combiner and reducer, on the usual shuffle."""
