"""What only real kubelets and controllers show: memory limits, stalls, deletions and upgrades."""

import time

import pytest

from tests.kind.jobs import CLUSTER, attempt_of, containerd, kubereduce, until
from tests.support.engine import WORD_COUNT
from tests.support.tools import ROOT, run, tool

LINES = ["0 a", "1 a"]
COUNTS = "0\t1\n1\t1\na\t2\n"
MESHED = {"meshed": "yes"}
GATED_WORD_COUNT = """
def mapper(offset, line):
    print("at the gate with", line)
    wait_at(int(line.split()[0]))
    for word in line.split():
        yield word, 1

def reducer(word, counts):
    yield word, sum(counts)
"""


def half_done(jobs, gate, name, code=None):
    """A job whose first mapper has finished, and whose second waits at the gate."""
    gate.open(0)
    job = jobs.start(name, code or gate.code + GATED_WORD_COUNT, LINES, speculation=False)
    job.reach(lambda status: status.maps.done == status.maps.running == 1)
    return job


def test_after_an_oom_kill_the_retry_has_twice_the_memory(jobs, pod_history):
    code = "def mapper(offset, line):\n    yield line, len(b'x' * 300 * 2**20)"
    pod = {"mapResources": {"limits": {"memory": "256Mi"}}}
    job = jobs.start("hungry", code, ["a"], pod=pod)
    job.succeed()
    first, second = pod_history.pods(job, "map")
    assert first["status"]["containerStatuses"][0]["state"]["terminated"]["reason"] == "OOMKilled"
    assert second["spec"]["containers"][0]["resources"]["limits"]["memory"] == "512Mi"
    assert job.text() == f"a\t{300 * 2**20}\n"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"pod": {"image": "localhost:1/no-such-image"}}, "no-such-image"),
        ({"storageSecret": "no-such-secret"}, "no-such-secret"),
        ({"code": {"configMap": "no-such-map"}}, "no-such-map"),
        ({"pod": {"resources": {"requests": {"cpu": 1000}}}}, "Insufficient cpu"),
    ],
)
def test_a_pod_that_cannot_start_stalls_the_job_with_the_cause(kube, jobs, spec, cause):
    job = jobs.start("stalled", **{"code": WORD_COUNT, **spec})
    kube.kubectl("wait", "--for=condition=Stalled", "--timeout=60s", f"mrj/{job.name}")
    assert cause in job.status().message
    assert cause in kubereduce("status", job.name).stdout
    until(lambda: cause in kube.kubectl("events", f"--for=mrj/{job.name}").stdout, "the event")


def test_a_log_can_be_read_while_its_task_runs_and_after_its_pod_is_gone(jobs, gate):
    job = half_done(jobs, gate, "logs")
    until(lambda: "with 1 a" in kubereduce("logs", job.name, "map", "1").stdout, "the live log")
    until(lambda: len(job.pods()) == 1, "the finished pod to go")
    assert "with 0 a" in kubereduce("logs", job.name, "map", "0").stdout


def test_suspending_frees_the_pods_and_keeps_the_finished_work(jobs, gate, pod_history):
    job = half_done(jobs, gate, "suspended")
    job.edit(suspend=True)
    until(lambda: not job.pods(), "the pods to go")
    assert job.status().phase == "Suspended"
    gate.open()
    job.edit(suspend=False)
    job.succeed()
    assert job.text() == COUNTS
    attempts = sorted(map(attempt_of, pod_history.pods(job, "map")))
    assert attempts == ["s1-map-0-0", "s1-map-1-0", "s1-map-1-1"]


@pytest.mark.long
def test_a_job_outlives_a_minute_without_its_store(kube, jobs):
    lines = [f"{number} a" for number in range(4)]
    job = jobs.start("outage", WORD_COUNT, lines, maxAttempts=1, parallelism=2)
    job.reach(lambda status: status.maps.running)
    release = kube.within("kubereduce")
    release.kubectl("scale", "deployment/kubereduce-minio", "--replicas=0")
    try:
        selector = "--selector=app.kubernetes.io/component=minio"
        until(lambda: not release.get("pods", selector)["items"], "the store to go")
        time.sleep(60)
        assert not job.status().finished
    finally:
        release.kubectl("scale", "deployment/kubereduce-minio", "--replicas=1")
    assert not job.succeed().progress.recent_failures
    assert kubereduce("cat", job.name).stdout == "0\t1\n1\t1\n2\t1\n3\t1\na\t4\n"


def test_a_retry_continues_from_the_finished_tasks(jobs, pod_history):
    code = "def mapper(offset, line):\n    yield int(line), None"
    job = jobs.start("retried", code, ["7", "n/a"], maxAttempts=1, parallelism=1)
    job.fail()
    kubereduce("retry", job.name, "--set", "input.maxBadRecords=1")
    assert job.text() == "7\n"
    attempts = sorted(map(attempt_of, pod_history.pods(job, "map")))
    assert attempts == ["s1-map-0-0", "s1-map-1-0", "s1-map-1-1"]


def test_deleting_a_running_job_removes_its_pods_and_its_scratch_data(kube, jobs, gate, bucket):
    job = half_done(jobs, gate, "deleted")
    assert bucket.keys("deleted/_temporary/")
    kube.kubectl("delete", "mrj", job.name, "--timeout=30s")
    until(lambda: not bucket.keys("deleted/_temporary/"), "the scratch data to go")
    until(lambda: not job.pods(), "the pods to go")
    assert job.parts() == {}


def test_editing_the_config_map_mid_job_changes_nothing(kube, jobs, gate):
    def publish(source):
        metadata = {"name": "code"}
        kube.apply(
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": metadata,
                "data": {"job.py": source},
            }
        )

    publish(gate.code + GATED_WORD_COUNT)
    job = half_done(jobs, gate, "edited", {"configMap": "code"})
    publish(WORD_COUNT.replace("sum(counts)", "-1"))
    gate.open()
    job.succeed()
    assert job.text() == COUNTS


@pytest.fixture
def service_mesh(kube):
    """Pods labelled `meshed` get a second container, which never ends."""
    sidecar = """[JSONPatch{op: "add", path: "/spec/containers/-", value: Object.spec.containers{
        name: "mesh", image: object.spec.containers[0].image, command: ["sleep", "infinity"],
        securityContext: Object.spec.containers.securityContext{
            allowPrivilegeEscalation: false,
            capabilities: Object.spec.containers.securityContext.capabilities{drop: ["ALL"]}
        }
    }}]"""
    pods = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["pods"],
        "operations": ["CREATE"],
    }
    policy = {
        "matchConstraints": {"resourceRules": [pods], "objectSelector": {"matchLabels": MESHED}},
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": sidecar}}],
        "reinvocationPolicy": "Never",
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1beta1", "metadata": {"name": "mesh"}}
    kube.apply(
        head | {"kind": "MutatingAdmissionPolicy", "spec": policy},
        head | {"kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": "mesh"}},
    )
    probe = ["run", "probe", "--image=none", "--labels=meshed=yes", "--dry-run=server", "-oyaml"]
    until(lambda: "name: mesh" in kube.within("kube-public").kubectl(*probe).stdout, "the policy")


def test_a_sidecar_does_not_keep_a_job_from_ending(jobs, service_mesh, pod_history):
    job = jobs.start("meshed", WORD_COUNT, LINES, pod={"labels": MESHED})
    job.succeed()
    assert job.text() == COUNTS
    assert [len(pod["spec"]["containers"]) for pod in pod_history.pods(job, "map")] == [2, 2]
    until(lambda: not job.pods(), "the pods to go")


def test_a_job_in_flight_outlasts_a_helm_upgrade_on_its_own_image(kube, jobs, gate, pod_history):
    job = half_done(jobs, gate, "upgraded")
    image = job.status().image
    names = [f"docker.io/library/{name}" for name in (image, "kubereduce:next")]
    for node in kube.get("nodes")["items"]:
        containerd(node["metadata"]["name"], "images", "tag", "--force", *names)
    release = kube.within("kubereduce")
    chart = ROOT / "charts/kubereduce"
    release.helm("upgrade", "kubereduce", chart, "--reuse-values", "--set=image.tag=next", "--wait")
    gate.open()
    job.succeed()

    assert job.text() == COUNTS
    assert len(pod_history.pods(job, "map")) == 2
    assert [pod["spec"]["containers"][0]["image"] for pod in pod_history.pods(job, "reduce")] == [
        image
    ]
    assert (
        jobs.start("later", WORD_COUNT).reach(lambda status: status.image).image
        == "kubereduce:next"
    )


def test_helm_uninstall_keeps_jobs_and_data_for_a_reinstall(jobs, uninstalled):
    job = jobs.start("kept", WORD_COUNT, LINES)
    job.succeed()
    with uninstalled():
        assert job.status().phase == "Succeeded"
    assert kubereduce("cat", job.name).stdout == COUNTS


@pytest.mark.long
def test_a_job_of_the_released_version_finishes_after_an_upgrade(
    kube, jobs, gate, pod_history, released_source
):
    run("docker", "build", "--tag", "kubereduce:released", released_source)
    run(tool("kind"), "load", "docker-image", "--name", CLUSTER, "kubereduce:released")
    release = kube.within("kubereduce")
    values = release.helm("get", "values", "kubereduce", "--output=yaml").stdout

    def upgrade(source, *options):
        command = ["upgrade", "--reset-values", "--values=-", "--wait", *options]
        release.helm(*command, "kubereduce", source / "charts/kubereduce", input=values)
        until(lambda: len(operators()) == 1, "the earlier operator to go")

    def operators():
        pods = release.get("pods")["items"]
        return [pod for pod in pods if "minio" not in pod["metadata"]["name"]]

    try:
        upgrade(released_source, "--set=image.tag=released")
        job = half_done(jobs, gate, "released")
    finally:
        upgrade(ROOT)
    gate.open()
    job.succeed()

    assert job.text() == COUNTS
    assert len(pod_history.pods(job, "map")) == 2
    (reducer,) = pod_history.pods(job, "reduce")
    assert reducer["spec"]["containers"][0]["image"] == "kubereduce:released"
