"""From the mappers' pairs to each reducer's sorted groups, on Arrow columns."""
