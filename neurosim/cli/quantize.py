"""`neurosim quantize`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from neurosim.api.quantize import quantize
from neurosim.cli import parameters as shared
from neurosim.cli.output import print_json, show_progress
from neurosim.reports.text.quantization import format_quantization
from neurosim.studies.quantization.options import DEFAULT_ACTIVATION_BITS

_WEIGHT_HELP = "Bits per weight: 1 (binary), ternary, or 2 to 16."
_ACTIVATION_HELP = "Bits per hidden activation. 1 makes each hidden neuron a threshold unit."
_INPUT_HELP = "Bits per scaled input. Default: 8, or --activation-bits if that is more."
_SPARSITY_HELP = "Fraction of the weights to prune."


@shared.add_train_options
def run_command(
    model: shared.ModelFile,
    data: shared.Data,
    weight_bits: Annotated[str, typer.Option(metavar="N", help=_WEIGHT_HELP)],
    activation_bits: Annotated[
        int, typer.Option(metavar="N", help=_ACTIVATION_HELP)
    ] = DEFAULT_ACTIVATION_BITS,
    input_bits: Annotated[int | None, typer.Option(metavar="N", help=_INPUT_HELP)] = None,
    sparsity: Annotated[float, typer.Option(metavar="F", help=_SPARSITY_HELP)] = 0.0,
    test: shared.TestData = None,
    out: Annotated[Path | None, typer.Option(help="Save the model to this .npz file.")] = None,
    json: shared.Json = False,
    **options: Any,
) -> None:
    """Quantize a trained model to a few bits, and fine-tune it in that arithmetic.

    Example: neurosim quantize digits.npz digits --weight-bits 2 --out small.npz
    """
    with show_progress() as progress:
        result = quantize(
            model,
            data,
            weight_bits=weight_bits,  # type: ignore[arg-type]
            activation_bits=activation_bits,
            input_bits=input_bits,
            sparsity=sparsity,
            test=test,
            out=out,
            progress=progress,
            **options,
        )
    if json:
        print_json(result.to_json())
    else:
        print(format_quantization(result))
