import pytest

from kubereduce_operator.generate import generated_files
from tests.support.tools import ROOT

FILES = generated_files()


@pytest.mark.parametrize("path", FILES)
def test_generated_files_match_the_models(path):
    is_current = (ROOT / path).read_text(encoding="utf-8") == FILES[path]
    assert is_current, "run `python -m kubereduce_operator.generate`"
