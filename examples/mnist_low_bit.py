"""Trains MNIST classifiers with weights of 4, 2 or 1 bits, and checks their exported C.

    python examples/mnist_low_bit.py DIRECTORY 4 2 1 [--validation] [--binary-inputs]

DIRECTORY has MNIST's four IDX files. With --validation, the last 10,000 training images take the
place of the test images: the settings were chosen that way. The check needs make and a C compiler.
"""

import argparse
import subprocess
import tempfile

import numpy as np
from PIL import Image

import neurosim
from neurosim.data import load

VALIDATION_ROW_COUNT = 10_000
COMMON_OPTIONS = {"transfer": "relu", "init": "he", "schedule": "cosine", "backend": "float32"}
# Squared error on logistic outputs generalizes better here than cross-entropy on a softmax.
SMALL_OPTIONS = COMMON_OPTIONS | {
    "hidden": (64, 64, 64),
    "output_transfer": "logistic",
    "loss": "squared",
    "scale": "none",
    "batch": 64,
    "epochs": 120,
    "rate": 1,
    "schedule_floor": 2**-8,
    "weight_decay": 2**-13,
}
LARGE_OPTIONS = COMMON_OPTIONS | {
    "hidden": (256, 256, 256),
    "output_transfer": "softmax",
    "scale": "gain",
    "batch": 100,
    "epochs": 12,
    "rate": 1 / 4,
    "schedule_floor": 2**-6,
    "weight_decay": 2**-12,
    "input_dropout": 0.2,
}
FINE_TUNING_OPTIONS = {  # by weight bits
    4: {"epochs": 150, "rate": 1},
    2: {"epochs": 150, "rate": 1},
    1: {"activation_bits": 1, "epochs": 50, "rate": 1 / 2, "weight_decay": 0},
}


def shrink_images(rows: np.ndarray) -> np.ndarray:
    """Returns 16 x 16 images, centered on the training images' mean pixel of about 33."""
    images = (Image.fromarray(row.reshape(28, 28)) for row in rows)
    resized = [np.ravel(image.resize((16, 16), Image.Resampling.BILINEAR)) for image in images]
    return (np.array(resized, np.float32) - 33) / 128


def check_exported_c(model: neurosim.Model, inputs: np.ndarray) -> str:
    """Runs the C test bench, which compares the class of every row with the simulator's."""
    with tempfile.TemporaryDirectory() as directory:
        neurosim.export(model, to="c", out=directory, data=inputs, output="class")
        command = ["make", "-s", "-C", directory, "test"]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory")
    parser.add_argument("weight_bits", nargs="+", type=int, choices=FINE_TUNING_OPTIONS)
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--binary-inputs", action="store_true", help="for 1-bit weights")
    arguments = parser.parse_args()
    mnist = load(arguments.directory)
    splits = [(part.inputs, part.targets) for part in (mnist, mnist.test)]
    if arguments.validation:
        parts = np.s_[:-VALIDATION_ROW_COUNT], np.s_[-VALIDATION_ROW_COUNT:]
        splits = [(mnist.inputs[part], mnist.targets[part]) for part in parts]
    float_models = {}
    for weight_bits in arguments.weight_bits:
        is_small = weight_bits > 1
        prepared, input_bits = splits, 8
        if is_small:
            prepared = [(shrink_images(x), y) for x, y in splits]
        elif arguments.binary_inputs:  # 2 bits is the narrowest format
            prepared, input_bits = [((x >= 128).astype(np.uint8), y) for x, y in splits], 2
        train, test = prepared
        if is_small not in float_models:
            options = SMALL_OPTIONS if is_small else LARGE_OPTIONS
            float_models[is_small] = neurosim.train(train, holdout=0, **options).model
        result = neurosim.quantize(
            float_models[is_small],
            train,
            test=test,
            weight_bits=weight_bits,
            input_bits=input_bits,
            **FINE_TUNING_OPTIONS[weight_bits],
        )
        print(f"{result}\n{result.original_test.accuracy:.2%} in float32, ", end="")
        print(f"{result.test.accuracy:.2%} of {result.test.rows:,} when quantized", flush=True)
        print(f"C: {check_exported_c(result.model, test[0])}\n", flush=True)


if __name__ == "__main__":
    main()
