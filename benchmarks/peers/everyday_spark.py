"""python everyday_spark.py JOB_FILE INPUT OUTPUT FOLD [COLUMN...]"""

import sys

from spark_context import start
from tasks import REDUCERS, Job

job = Job(*sys.argv[1:])
splits = start("everyday").parallelize(job.splits, len(job.splits))
shares = splits.flatMap(lambda split: enumerate(job.map(*split)))
shares.groupByKey(REDUCERS, int).foreach(lambda group: job.reduce(*group))
