"""python on_dask.py JOB_FILE INPUT OUTPUT FOLD [COLUMN...]"""

import sys

import dask
from tasks import REDUCERS, Job, Sort

job = (Sort if sys.argv[4] == "sort" else Job)(*sys.argv[1:])
dask.config.set(
    {"scheduler": "processes", "num_workers": 2, "chunksize": 1, "multiprocessing.context": "fork"}
)
mapped = dask.compute(*(dask.delayed(job.map)(*split) for split in job.splits))
dask.compute(*map(dask.delayed(job.reduce), range(REDUCERS), zip(*mapped, strict=True)))
