"""The released commit's default runs keep their bits, with at most the documented options added."""

import json
from pathlib import Path

import pytest

from tests.integration.released_defaults import RUNS, compute_run_digest

DIGEST_PATH = Path(__file__).parents[1] / "fixtures/released_default_digests.json"


@pytest.mark.parametrize("name", RUNS)
def test_run_matches_released_digest(name):
    released_options, added_options = RUNS[name]
    expected_digest = json.loads(DIGEST_PATH.read_text())[name]
    assert compute_run_digest(released_options | added_options) == expected_digest
