"""Jobs on a cluster, and their storage, as seen from a person's own machine."""

from kubereduce.cluster.jobs import Cluster, Job
from kubereduce.cluster.places import Place, located

__all__ = ["Cluster", "Job", "Place", "located"]
