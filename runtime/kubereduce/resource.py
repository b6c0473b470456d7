"""The names by which Kubernetes knows a job and its pods."""

GROUP = "kubereduce.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "MapReduceJob"
PLURAL = "mapreducejobs"

# Labels of a task pod: the job's name and uid, the task's phase, and `Attempt.slug`.
JOB_LABEL = f"{GROUP}/job"
UID_LABEL = f"{GROUP}/job-uid"
TASK_LABEL = f"{GROUP}/task"
ATTEMPT_LABEL = f"{GROUP}/attempt"

STORAGE_SECRET = "kubereduce-storage"
CONTAINER = "task"
