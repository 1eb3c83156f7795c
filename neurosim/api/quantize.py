"""The `quantize` command: narrow formats for a trained model, and fine-tuning in them."""

from typing import Any, Literal

from neurosim.common.errors import validate_model
from neurosim.common.files import PathLike, check_writable
from neurosim.common.progress import ProgressCallback
from neurosim.data import DataLike
from neurosim.model.options import resolve_aliases
from neurosim.model.serialization import ModelLike, check_model_path, load_model, save_model
from neurosim.studies.quantization.options import DEFAULT_ACTIVATION_BITS, QuantizationOptions
from neurosim.studies.quantization.result import QuantizeResult
from neurosim.studies.quantization.run import create_fine_tuning_setup, quantize_setup


def quantize(
    model: ModelLike,
    data: DataLike,
    targets: Any = None,
    *,
    weight_bits: int | Literal["ternary"],
    activation_bits: int = DEFAULT_ACTIVATION_BITS,
    input_bits: int | None = None,
    sparsity: float = 0.0,
    test: DataLike | None = None,
    out: PathLike | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> QuantizeResult:
    """Chooses binary points for a trained model, and fine-tunes it with the quantizers in the loop.

    Args:
        model: A trained or imported model, or its file.
        data: The data to calibrate and fine-tune on. The model's test rows stay held out.
        targets: The targets, if `data` holds only the inputs.
        weight_bits: The bits per weight, 1 to 16, or "ternary". One bit stands for -1 or 1.
        activation_bits: The bits per hidden activation, 1 to 16. One bit makes each hidden neuron
            a `step` or a `sign`.
        input_bits: The bits per scaled input, 2 to 16. Default: 8, or more with `activation_bits`.
        sparsity: The fraction of the trainable weights to prune.
        test: The test data. Default: the data set's own test split, or the held-out rows.
        out: The file to save the quantized model to. It cannot be that of `model`.
        progress: Called with a label, the completed epochs and the total.
        **options: The training options that `train --resume` can change, such as `epochs`, `rate`,
            `batch` and `weight_decay`. With `epochs=0`, the model is only calibrated. Without
            `rate`, four rates are tried.

    Returns:
        The quantized model, with its scores, those of the original, and its size.

    Raises:
        InputError: The data or an option is invalid, or the model cannot be quantized.
    """
    arguments = {
        "weight_bits": weight_bits,
        "activation_bits": activation_bits,
        "input_bits": input_bits,
        "sparsity": sparsity,
        "searches_rate": "rate" not in resolve_aliases(options),
    }
    quantization = validate_model(QuantizationOptions, arguments)
    if out is not None:
        check_writable(out, [model, data, test])
        check_model_path(out)
    data = data if targets is None else (data, targets)
    setup = create_fine_tuning_setup(load_model(model), data, test=test, **options)
    result = quantize_setup(setup, quantization, progress)
    if out is not None:
        save_model(result.model, out)
    return result
