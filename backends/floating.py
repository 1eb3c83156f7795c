"""The `float` and `float32` backends."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from . import interface
from .compiler.structs import ElementTypes
from .kernels import floating
from .processor import Processor, get_unpadded_values
from .structs import Weights


class FloatProcessor(Processor):
    """Stores and computes every value in `dtype`, with no quantization."""

    dtype: ClassVar[str] = "float64"
    own_operations: ClassVar[Any] = {
        interface.narrow: floating.narrow_floats,
        interface.load_batch: floating.load_float_batch,
        interface.divide: floating.divide_floats,
        interface.apply_block_update: floating.apply_float_block_update,
    }
    online_adjust = floating.adjust_floats_online
    smooth_transfer_kernels: ClassVar[Any] = {
        "logistic": floating.apply_logistic,
        "bipolar": floating.apply_tanh,
        "tanh": floating.apply_tanh,
        "softmax": floating.apply_softmax,
    }

    def select_element_types(self) -> ElementTypes:
        return ElementTypes(self.dtype, self.dtype, self.dtype)

    def quantize_constants(self, name: str, constants: Any) -> NDArray[Any]:
        return np.asarray(constants, self.dtype)

    def weights(
        self, name: str, role: str, layer: str, values: NDArray[np.float64], learns: bool
    ) -> Weights:
        weights = self.allocate_weights(floating.FloatWeights, values.shape, learns)
        self.register_signal(name, role, layer, weights, None)
        get_unpadded_values(weights)[...] = values
        weights.counters.unclamped_min, weights.counters.unclamped_max = values.min(), values.max()
        state = self.entries[name].state
        if learns:
            state["weights"] = get_unpadded_values(weights)
            state |= self.workload.optimizer.allocate_state(weights)
        weights.is_regularized, weights.regularized_values = role == "weight", weights.values
        return weights


class Float32Processor(FloatProcessor):
    """`FloatProcessor` in single precision."""

    dtype = "float32"
