"""Starting jobs on the test cluster, holding their tasks at a gate, and seeing what happened."""

import json
import subprocess
import sys
from dataclasses import dataclass
from textwrap import dedent

from botocore.exceptions import BotoCoreError, ClientError

from kubereduce.status import Status
from tests.support.commands import KUBEREDUCE
from tests.support.kubernetes import Kube
from tests.support.s3 import Bucket
from tests.support.tools import run, tool
from tests.support.waiting import wait_for

CLUSTER = "kubereduce-test"
WORKERS = {f"{CLUSTER}-worker", f"{CLUSTER}-worker2"}


def kubereduce(command, *arguments, **options):
    """A command aimed at the test cluster."""
    return run(KUBEREDUCE, command, "--context", f"kind-{CLUSTER}", *arguments, **options)


def containerd(node, *arguments):
    return run("docker", "exec", node, "ctr", "--namespace=k8s.io", *arguments)


def until(condition, what=None, timeout=120):
    """Each look at the cluster starts a kubectl, so look less often."""
    return wait_for(condition, what, timeout=timeout, interval=0.3)


@dataclass
class Jobs:
    kube: Kube
    bucket: Bucket

    def start(self, name, code=None, lines=("a b", "b c"), **spec):
        """Each of the lines gets a mapper of its own."""
        source = {"paths": [self.bucket.put(f"{name}.txt", "\n".join(lines))], "linesPerSplit": 1}
        spec = {"input": source, "output": {"path": self.bucket.url(name)}, **spec}
        spec["code"] = {"inline": dedent(code)} if isinstance(code, str) else code
        kind = {"apiVersion": "kubereduce.io/v1alpha1", "kind": "MapReduceJob"}
        self.kube.apply({**kind, "metadata": {"name": name}, "spec": spec})
        return Job(self.kube, self.bucket, name)


@dataclass
class Job:
    kube: Kube
    bucket: Bucket
    name: str

    def status(self):
        return Status.model_validate(self.kube.get("mrj", self.name).get("status", {}))

    def reach(self, condition, timeout=120):
        """The first status that meets the condition. A job that ends first fails the test."""

        def met():
            status = self.status()
            assert condition(status) or not status.finished, f"{status.phase}: {status.message}"
            return condition(status) and status

        return until(met, f"the status of {self.name}", timeout)

    def succeed(self, timeout=120):
        return self.reach(lambda status: status.phase == "Succeeded", timeout)

    def fail(self):
        return self.reach(lambda status: status.phase == "Failed")

    def edit(self, **spec):
        self.kube.kubectl(
            "patch", "mrj", self.name, "--type=merge", "-p", json.dumps({"spec": spec})
        )

    def pods(self):
        return self.kube.get("pods", f"--selector=kubereduce.io/job={self.name}")["items"]

    def parts(self):
        keys = self.bucket.keys(f"{self.name}/part-")
        return {key.removeprefix(f"{self.name}/"): self.bucket.get(key) for key in keys}

    def text(self):
        return b"".join(self.parts().values()).decode()

    def counters(self):
        return json.loads(self.bucket.get(f"{self.name}/_SUCCESS"))["counters"]


@dataclass
class Gate:
    """Given `gate.code`, a job can call `wait_at(n)`, which returns after `gate.open(n)`."""

    bucket: Bucket

    @property
    def code(self):
        return dedent(f"""
            import contextlib, functools, time, boto3, botocore.config

            @functools.cache
            def wait_at(number):
                impatient = botocore.config.Config(connect_timeout=2, retries={{"max_attempts": 0}})
                store = boto3.client("s3", config=impatient)
                while True:
                    with contextlib.suppress(Exception):
                        gate = store.get_object(Bucket="{self.bucket.name}", Key="gate")
                        if int(gate["Body"].read()) >= number:
                            return
                    time.sleep(0.4)
        """)

    def open(self, up_to=sys.maxsize):
        def the_store_to_take_the_gate():
            try:
                return self.bucket.put("gate", str(up_to))
            except BotoCoreError, ClientError:
                return False

        until(the_store_to_take_the_gate)


def attempt_of(pod):
    return pod["metadata"]["labels"]["kubereduce.io/attempt"]


def task_state(pod):
    """`waiting`, `running` or `terminated`, or None before the kubelet has reported."""
    containers = pod["status"].get("containerStatuses", [])
    return next((state for c in containers if c["name"] == "task" for state in c["state"]), None)


class PodHistory:
    """Every change to a task pod from the start of the `with` block."""

    def __init__(self, kube, file):
        self._kube = kube
        self._file = file

    def __enter__(self):
        pods = f"/api/v1/namespaces/{self._kube.namespace}/pods?labelSelector=kubereduce.io/job"
        now = json.loads(self._kube.kubectl("get", "--raw", pods).stdout)["metadata"]
        watch = f"{pods}&watch=true&resourceVersion={now['resourceVersion']}"
        command = [tool("kubectl"), "--kubeconfig", self._kube.kubeconfig, "get", "--raw", watch]
        with self._file.open("w") as file:
            self._watcher = subprocess.Popen(command, stdout=file)
        return self

    def __exit__(self, *_):
        self._watcher.kill()
        self._watcher.wait()

    def pods(self, job, task):
        """The last that was seen of each."""
        return list({pod["metadata"]["name"]: pod for _, pod in self._events(job, task)}.values())

    def most_at_once(self, job, task):
        present, most = set(), 0
        for kind, pod in self._events(job, task):
            (present.discard if kind == "DELETED" else present.add)(pod["metadata"]["name"])
            most = max(most, len(present))
        return most

    def _events(self, job, task):
        assert self._watcher.poll() is None, "the watch broke off, so the history has gaps"
        wanted = {"kubereduce.io/job": job.name, "kubereduce.io/task": task}
        for line in self._file.read_text().split("\n")[:-1]:
            event = json.loads(line)
            if wanted.items() <= event["object"]["metadata"]["labels"].items():
                yield event["type"], event["object"]
