"""The client reaches a cluster's jobs and their store from a user's own machine."""
