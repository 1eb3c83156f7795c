"""A hardware-faithful neuron simulator.

Each command of the `neurosim` program is a function here, with the same options.
"""

from importlib import import_module
from typing import Any

# The module that defines each public name. It is imported lazily, so `import neurosim` is fast.
_EXPORT_MODULES = {
    "train": "api.train",
    "predict": "api.predict",
    "inspect": "api.inspect",
    "simulate": "api.simulate",
    "compare": "api.compare",
    "sweep": "api.sweep",
    "bits": "api.bits",
    "quantize": "api.quantize",
    "truth_table": "api.truth_table",
    "synthesize": "api.synthesize",
    "plot": "api.plot",
    "export": "api.export",
    "check": "api.check",
    "import_model": "api.import_model",
    "NeurosimClassifier": "api.estimators",
    "NeurosimRegressor": "api.estimators",
    "Simulator": "simulation.simulator",
    "Network": "network.graph",
    "NetworkBuilder": "network.builder",
    "Layer": "network.layer",
    "Connection": "network.graph",
    "load_network": "network.serialization",
    "Model": "model.model",
    "load_model": "model.serialization",
    "save_model": "model.serialization",
    "parse_backend": "backends.spec",
    "InputError": "common.errors",
}
__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("neurosim")
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'neurosim' has no attribute '{name}'")
    globals()[name] = getattr(import_module(f"neurosim.{_EXPORT_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(_EXPORT_MODULES)
