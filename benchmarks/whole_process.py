"""From the shell prompt to the result, against the same job as a scikit-learn script."""

from timing import time_best, print_row  # isort: skip

import os
import subprocess
import sys
import tempfile

_MODEL = """
from sklearn.neural_network import MLPClassifier
def fit(x, y, rate, batch, epochs):
    return MLPClassifier(32, "logistic", solver="sgd", momentum=0, alpha=0, learning_rate_init=rate,
                         batch_size=batch, max_iter=epochs, n_iter_no_change=epochs).fit(x, y)
"""
XOR = """
x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
print(fit(x, y, 0.25, 4, 5000).score(x, y))
"""
DIGITS = """
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
x, y = load_digits(return_X_y=True)
x, x_test, y, y_test = train_test_split(x / 16, y, test_size=0.2, stratify=y)
for run in range(5):  # one for each backend that compare runs
    print(fit(x, y, 0.5, 16, 56).score(x_test, y_test))
"""


def time_process(*arguments, cold=False):
    def run_process():
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
            command = [sys.executable, *arguments]
            subprocess.run(command, env=environment, check=True, capture_output=True)

    return time_best(run_process, 1 if cold else 5)[0]


if __name__ == "__main__":
    print_row("whole process", "seconds", "scikit-learn script", "ratio")
    print_row(*["---"] * 4)
    peers = {"xor": time_process("-c", _MODEL + XOR), "digits": time_process("-c", _MODEL + DIGITS)}
    for command, data, cold in (
        ("train", "xor", False),
        ("compare", "digits", False),
        ("compare", "digits", True),
    ):
        arguments = command, data, *(("--epochs", "56") if data == "digits" else ())  # as the peer
        own_seconds = time_process("-m", "neurosim", *arguments, cold=cold)
        work = f"`neurosim {' '.join(arguments)}`, " + (
            "first ever" if cold else "compiled code cached"
        )
        print_row(
            work, f"{own_seconds:.2f}", f"{peers[data]:.2f}", f"{peers[data] / own_seconds:.2f}x"
        )
