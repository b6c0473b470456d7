"""Fixtures for all tiers. A server starts when a test first asks for it."""

import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from kubereduce import storage
from tests.support import kubernetes, released, s3
from tests.support.proxy import FaultyProxy
from tests.support.tools import ROOT, UnavailableError

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and would pass that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No test may find the developer's own cloud account or cluster.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:1",
    KUBECONFIG=os.devnull,
)
os.environ["PYTHONPATH"] = str(ROOT / "tests/support/without_pandas")


@pytest.fixture(autouse=True)
def state_directory(tmp_path_factory, monkeypatch):
    """Where local jobs get their work folders."""
    monkeypatch.delenv("KUBEREDUCE_WORK", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(folder := tmp_path_factory.mktemp("state")))
    return folder / "kubereduce"


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests that take minutes")
    add = parser.getgroup("kind").addoption
    add("--require-kind", action="store_true", help="fail, not skip, where there is no Docker")
    add("--keep-cluster", action="store_true", help="reuse the test cluster, and leave it running")
    add("--chaos-rounds", type=int, default=1, help="how often to repeat the chaos test")
    add("--chaos-seed", default="1", help="the first round's seed, or `random`")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.option.long:
        pytest.skip("needs --long")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    """A test that needs a program with no build for this platform is skipped, saying which."""
    if call.excinfo and call.excinfo.errisinstance(UnavailableError) and "CI" not in os.environ:
        reason = str(call.excinfo.value)
        call.excinfo = pytest.CallInfo.from_call(lambda: pytest.skip(reason), call.when).excinfo
    return (yield)


@pytest.fixture(scope="session")
def released_source(tmp_path_factory):
    return released.check_out(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with s3.minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    with s3.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


@pytest.fixture
def bucket(minio, monkeypatch):
    """A fresh bucket in MinIO, with the AWS_* environment pointing at it."""
    return _fresh_bucket(minio, monkeypatch)


@pytest.fixture(params=["minio", "seaweedfs"])
def any_bucket(request, monkeypatch):
    """As `bucket`, once on each store."""
    return _fresh_bucket(request.getfixturevalue(request.param), monkeypatch)


@pytest.fixture
def proxy(bucket, monkeypatch):
    """Stands between the code under test and `bucket`, whose own methods go around it."""
    with FaultyProxy(bucket.server.endpoint) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        yield proxy


@pytest.fixture(scope="session")
def api_server(tmp_path_factory):
    with kubernetes.api_server(tmp_path_factory.mktemp("kubernetes")) as kube:
        yield kube


@pytest.fixture
def kube(api_server, monkeypatch):
    """A fresh namespace on the API server, with KUBECONFIG pointing at that server."""
    monkeypatch.setenv("KUBECONFIG", str(api_server.kubeconfig))
    return api_server.new_namespace()


@pytest.fixture(autouse=True)
def _forget_the_last_tests_s3_settings():
    storage.default_store.cache_clear()


def _fresh_bucket(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return server.new_bucket()
