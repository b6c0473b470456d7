import uuid
from itertools import count
from zlib import crc32

import pytest

from kubereduce.commit.paths import JobPaths
from kubereduce.commit.scratch import Registration
from kubereduce.errors import ChangedObjectError
from kubereduce.protocol import Owner
from kubereduce.storage import store_for
from kubereduce.storage.json_models import save
from tests.support.clean_cases import CleanCases
from tests.support.commands import KUBEREDUCE
from tests.support.commit_cases import NEW, OLD, CommitCases, job_on, words_in
from tests.support.engine import visible
from tests.support.tools import run


class TestOnS3(CommitCases):
    @pytest.fixture
    def folder(self, bucket):
        return bucket.url("out")

    @pytest.fixture
    def points(self, request):
        """Without --long a test gets every third point, from a start that differs by test."""
        step = 1 if request.config.option.long else 3
        return count(crc32(request.node.name.encode()) % step, step)


@pytest.mark.long
@pytest.mark.parametrize("any_bucket", ["seaweedfs"], indirect=True)
class TestOnSeaweedFS(CommitCases):
    @pytest.fixture
    def folder(self, any_bucket):
        return any_bucket.url("out")

    @pytest.fixture
    def points(self, request):
        return count(crc32(request.node.name.encode()) % 6, 6)


class TestCleanOnS3(CleanCases):
    @pytest.fixture
    def folder(self, bucket):
        return bucket.url("out")

    def test_a_job_of_another_machine_is_cleaned_only_by_force(self, folder):
        owner = Owner(host="elsewhere", lock="/tmp/lock")
        layout = JobPaths(folder, str(uuid.uuid4()))
        save(layout.registration, Registration(name="far", work_path="/work", owner=owner))
        assert "the machine elsewhere" in run(KUBEREDUCE, "clean", folder, check=False).stderr
        assert visible(folder)
        run(KUBEREDUCE, "clean", folder, "--force")
        assert not visible(folder)


def test_a_job_replaces_an_output_on_each_store(any_bucket):
    job_on(folder := any_bucket.url("out"), OLD, reducers=3).run()
    job = job_on(folder, NEW).run()
    assert (words_in(folder), visible(folder)) == (NEW.split(), ["_SUCCESS", *job.success.files])


def test_a_conditional_write_replaces_only_the_version_it_names(any_bucket):
    store = store_for(path := any_bucket.url("a"))
    store.write_if(path, b"first", None)
    first = store.stat(path).version
    store.write_if(path, b"second", first)
    for version in (None, first):
        with pytest.raises(ChangedObjectError):
            store.write_if(path, b"late", version)
    assert any_bucket.get("a") == b"second"
