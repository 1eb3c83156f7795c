"""A sample of the exactness tests, with every array access of the kernels bounds-checked."""

import pytest

from tests.backends import test_exactness as exactness
from tests.integration.released_runs import DATAPATH_BACKEND, RUNS, TRAINING_SETTINGS
from tests.integration.test_released_runs import EXPECTED


@pytest.fixture(autouse=True)
def enable_bounds_checking(monkeypatch):
    monkeypatch.setenv("NEUROSIM_CHECK_BOUNDS", "1")


@pytest.mark.parametrize("format_text", ["s16/12", "s32/24"])
@pytest.mark.parametrize(
    ("sizes", "batch_size"),
    [((15, 7, 3), 1), ((17, 9, 5), 4), ((32, 17, 8), 7), ((65, 33, 2), 9), ((3, 2, 33), 17)],
)
def test_tile_boundaries_stay_in_bounds(format_text, sizes, batch_size):
    exactness.test_training_matches_reference_at_vector_and_tile_boundaries(
        format_text, sizes, batch_size
    )


@pytest.mark.parametrize(
    "name",
    [
        *(f"{rule} on fixed:s16/12" for rule in TRAINING_SETTINGS),
        "backprop momentum on mark1:preset=worn",
        f"backprop relu on {DATAPATH_BACKEND}",
        "sequence on fixed:s16/12",
        "heat_illusion on fixed:s16/12",
        "memory_loop on fixed:s16/12",
    ],
)
def test_released_run_stays_in_bounds(name):
    assert RUNS[name]() == EXPECTED[name]
