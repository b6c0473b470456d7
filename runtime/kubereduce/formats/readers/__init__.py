"""A record reader for each format. A task imports only those that it uses."""
