"""The job API, and running the functions that people write against it."""
