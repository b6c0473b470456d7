"""A record writer for each format. A task imports only the one that it uses."""
