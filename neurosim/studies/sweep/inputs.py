"""Loads a sweep's data and network once, so that workers need no access to the user's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from neurosim.common.errors import InputError
from neurosim.data import DataLike, Dataset
from neurosim.model.data_options import DataOptions
from neurosim.network.graph import Network
from neurosim.network.serialization import NetworkLike, load_network
from neurosim.studies.sweep.grid import SweepPoint
from neurosim.studies.sweep.result_cache import compute_code_version
from neurosim.training.run import create_setup
from neurosim.training.setup import TrainingSetup


@dataclass(frozen=True, eq=False)
class SweepInputs:
    """The data that many runs share."""

    data: Dataset
    test: Dataset | None
    network: Network | None
    code_version: str  # of the process that started the sweep

    @cached_property
    def fingerprint(self) -> str:
        import joblib

        datasets = [dataset for dataset in (self.data, self.test) if dataset is not None]
        fingerprints = [dataset.compute_fingerprint() for dataset in datasets]
        return str(joblib.hash((fingerprints, self.network and self.network.model_dump())))

    def create_setup(self, options: dict[str, Any]) -> TrainingSetup:
        return create_setup(self.data, network=self.network, test=self.test, **options)


def load_sweep_inputs(
    points: Sequence[SweepPoint], data: DataLike, network: NetworkLike | None, test: DataLike | None
) -> tuple[TrainingSetup, list[SweepInputs]]:
    """Returns the first valid setup, and the inputs of each point."""
    loaded_network = None if network is None else load_network(network)
    setups: dict[str, TrainingSetup] = {}
    errors: dict[str, InputError] = {}
    distinct_options = {repr(point.options): point.options for point in points}
    for options in distinct_options.values():
        if (key := _get_loading_key(options)) not in setups:
            try:
                setups[key] = create_setup(data, network=loaded_network, test=test, **options)
            except InputError as error:  # another point with the same key may be valid
                errors.setdefault(key, error)
    for key, first_error in errors.items():
        if key not in setups:
            raise first_error
    inputs = {
        key: SweepInputs(
            setup.train.data,
            setup.test.data if test is not None and setup.test else None,
            loaded_network,
            compute_code_version(),
        )
        for key, setup in setups.items()
    }
    first_setup = next(iter(setups.values()))
    return first_setup, [inputs[_get_loading_key(point.options)] for point in points]


def _get_loading_key(options: dict[str, Any]) -> str:
    """Identifies the values of the options that affect how data is loaded."""
    names = (*DataOptions.model_fields, "levels", "sequence", "task")
    return repr([options.get(name) for name in names])
