"""A job's output folder: what lies where in it, who may write it, and the commit."""
