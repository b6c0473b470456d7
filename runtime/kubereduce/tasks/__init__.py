"""What runs in a pod, or in a local process: one attempt at one task."""
