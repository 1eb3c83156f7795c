"""With its settings stated, a run on an integer backend gives the released commit's bits."""

import json
from pathlib import Path

import pytest

from tests.integration.released_runs import RUNS

EXPECTED = json.loads((Path(__file__).parents[1] / "fixtures/released_digests.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_run_matches_released_digest(name):
    assert RUNS[name]() == EXPECTED[name]
