import pytest

from tests.support.commit_cases import CommitCases


class TestOnS3(CommitCases):
    @pytest.fixture
    def folder(self, any_bucket):
        return any_bucket.url("out")
