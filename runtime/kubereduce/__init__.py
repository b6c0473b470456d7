"""MapReduce for Kubernetes, in Python."""
