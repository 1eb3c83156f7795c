"""Gupta et al. 2015, "Deep Learning with Limited Numerical Precision": the MNIST experiment.

A 784-1000-1000-10 ReLU network trains in 16-bit fixed point. Each sum is exact and rounded once.
With few fraction bits, round-to-nearest fails while stochastic rounding matches float.

The paper initializes weights from N(0, 0.01) without saying whether 0.01 is the standard deviation
or the variance, so both are run. It does not state a learning rate.

    python examples/gupta_2015.py MNIST_DIRECTORY
"""

import argparse
from collections.abc import Iterator, Sequence

import neurosim
from neurosim.data import load

STANDARD_DEVIATIONS = (0.01, 0.1)
ROUND_TO_NEAREST = "half_down"  # the paper rounds ties down


def generate_backends(fraction_bit_counts: Sequence[int]) -> Iterator[str]:
    yield "float32"
    for fraction_bits in fraction_bit_counts:
        # Softmax needs potentials beyond -2..2, so the output layer keeps a range of -32..32.
        output_format = ",y.potential=s16/10" if fraction_bits > 10 else ""
        for rounding in ("stochastic", ROUND_TO_NEAREST):
            yield f"fixed:s16/{fraction_bits}{output_format},rounding={rounding}"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="a directory with MNIST's four IDX files")
    parser.add_argument("--fractions", type=int, nargs="+", default=[8, 10, 14])
    parser.add_argument("--hidden", default="1000,1000")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--rate", type=float, default=0.2)
    arguments = parser.parse_args(argv)
    data = load(arguments.data)
    print("| backend | initial std | test error | training error | update size lost | findings |")
    print("| --- | --- | --- | --- | --- | --- |")
    for backend in generate_backends(arguments.fractions):
        for standard_deviation in STANDARD_DEVIATIONS:
            result = neurosim.train(
                data,
                backend=backend,
                hidden=arguments.hidden,
                transfer="relu",
                output_transfer="softmax",
                init=f"normal:{standard_deviation}",
                batch=100,
                epochs=arguments.epochs,
                rate=arguments.rate,
            )
            findings = ", ".join(finding.kind for finding in result.findings) or "none"
            print(
                f"| {backend} | {standard_deviation} | {1 - result.test.accuracy:.2%} "
                f"| {1 - result.train.accuracy:.2%} | {result.lost_update_share:.0%} "
                f"| {findings} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
