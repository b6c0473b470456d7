import pytest

from tests.support.commit_cases import CommitCases


class TestOnDisk(CommitCases):
    @pytest.fixture
    def folder(self, tmp_path):
        return str(tmp_path / "out")
