"""A task's working folder: the code, side files and requirements that the plan pinned."""
