"""python everyday_ray.py JOB_FILE INPUT OUTPUT FOLD [COLUMN...]"""

import os
import sys

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# Without this, Ray replaces 127.0.0.1 with the machine's outward address.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import ray
from ray._private.node import Node
from ray.data.context import ShuffleStrategy
from tasks import Job

# Even with the dashboard and usage statistics off, this server would start, and ask the metadata
# addresses of three clouds where it runs.
assert hasattr(Node, "start_api_server")
Node.start_api_server = lambda *args, **kwargs: None

job = Job(*sys.argv[1:])


def map_split(row):
    shares = job.map(*job.splits[row["id"]])
    return [{"reducer": number, "share": share} for number, share in enumerate(shares)]


def reduce_group(group):
    job.reduce(group["reducer"][0].as_py(), group["share"].to_pylist())
    return group.select(["reducer"])


ray.init("local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
settings = ray.data.DataContext.get_current()
settings.enable_progress_bars = False
# The shuffle by hash starts processes of its own, which costs more than it saves here.
settings.shuffle_strategy = ShuffleStrategy.SORT_SHUFFLE_PULL_BASED
splits = ray.data.range(len(job.splits), override_num_blocks=len(job.splits))
groups = splits.flat_map(map_split).groupby("reducer")
groups.map_groups(reduce_group, batch_format="pyarrow").materialize()
