"""The problems of `defaults.py`: public tables, scikit-learn's bundled sets and generated data.

The defaults were selected on `TUNING_PROBLEMS` only.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split


@dataclass(frozen=True)
class Problem:
    load: Callable  # (seed, tables_directory) -> (inputs, targets)
    metric: str = "accuracy"  # the name of a scikit-learn scorer

    @property
    def task(self):
        return "regress" if self.metric == "r2" else "classify"

    def split_rows(self, seed, tables_directory):
        """Returns the training inputs, test inputs, training targets and test targets."""
        inputs, targets = self.load(seed, Path(tables_directory))
        strata = targets if self.task == "classify" else None
        return train_test_split(inputs, targets, test_size=0.25, random_state=seed, stratify=strata)


def read_table(file_name, target=-1, first_column=0, **csv_options):
    """Both libraries get the same matrix: one-hot categories, without gaps or repeated rows."""

    def load(_, directory):
        table = pd.read_csv(directory / file_name, na_values="?", **{"header": None} | csv_options)
        table = table.iloc[:, first_column:].dropna().drop_duplicates()
        targets = table.pop(table.columns[target])
        return pd.get_dummies(table).to_numpy(float), np.array(targets.tolist())

    return load


def read_heart_table(_, directory):
    inputs, targets = datasets.load_svmlight_file(directory / "heart_scale")
    return inputs.toarray(), targets.astype(int)


def read_bundled(load_dataset):
    return lambda *_: load_dataset(return_X_y=True)


def bind_generator(make_dataset, *arguments, **options):
    return lambda seed, _: make_dataset(*arguments, random_state=seed, **options)


def make_product(random_state):
    inputs = np.random.default_rng(random_state).normal(size=(2000, 2))
    return inputs, inputs[:, 0] * inputs[:, 1]


def make_sine(random_state):
    generator = np.random.default_rng(random_state)
    inputs = generator.uniform(-5, 5, (1000, 1))
    return inputs, np.sin(inputs[:, 0]) + generator.normal(0, 0.1, 1000)


def make_checkerboard(random_state):
    inputs = np.random.default_rng(random_state).uniform(0, 3, (2000, 2))
    return inputs, inputs.astype(int).sum(axis=1) % 2


def make_sign_parity(random_state):
    inputs = np.random.default_rng(random_state).normal(size=(2000, 6))
    return inputs, (inputs[:, :3].prod(axis=1) > 0).astype(int)


def make_log_normal(random_state):
    inputs, targets = datasets.make_classification(
        2000, 10, n_informative=6, random_state=random_state
    )
    return np.exp(inputs), targets


def make_student_t(random_state):
    generator = np.random.default_rng(random_state)
    inputs = generator.standard_t(1.5, (2000, 8))
    noisy_sum = np.tanh(inputs) @ generator.normal(size=8) + generator.normal(0, 0.3, 2000)
    return inputs, (noisy_sum > 0).astype(int)


def make_skewed_targets(random_state):
    generator = np.random.default_rng(random_state)
    inputs = generator.normal(size=(2000, 6))
    return inputs, np.exp(0.4 * inputs[:, :4].sum(axis=1) + generator.normal(0, 0.2, 2000))


def make_outlier_cells(random_state, cell_count, class_count):
    """Multiplies `cell_count` cells by 1,000, as a wrong unit would."""
    inputs, targets = datasets.make_classification(
        1000, 6, n_informative=5, n_redundant=0, n_classes=class_count, random_state=random_state
    )
    indices = np.random.default_rng(random_state).choice(inputs.size, cell_count, replace=False)
    inputs.flat[indices] *= 1000
    return inputs, targets


def generate_classes(*shape, **options):
    return bind_generator(datasets.make_classification, *shape, **options)


TUNING_PROBLEMS = {
    "abalone": Problem(read_table("abalone.csv"), "r2"),
    "ecoli": Problem(read_table("ecoli.data", first_column=1, sep=r"\s+")),
    "heart": Problem(read_heart_table),
    "sonar": Problem(read_table("sonar.csv")),
    "wheat seeds": Problem(read_table("wheat-seeds.csv")),
    "wine quality": Problem(read_table("winequality-red.csv")),
    "digits": Problem(read_bundled(datasets.load_digits)),
    "diabetes": Problem(read_bundled(datasets.load_diabetes), "r2"),
    "Hastie 10.2": Problem(bind_generator(datasets.make_hastie_10_2, 2000)),
    "product": Problem(bind_generator(make_product), "r2"),
    "checkerboard": Problem(bind_generator(make_checkerboard)),
    "Friedman 1": Problem(bind_generator(datasets.make_friedman1, 1000, noise=1), "r2"),
    "log-normal inputs": Problem(bind_generator(make_log_normal)),
    "one outlier cell": Problem(bind_generator(make_outlier_cells, cell_count=1, class_count=2)),
    "500 columns": Problem(bind_generator(datasets.make_regression, 2000, 500, noise=10), "r2"),
    "5% positive": Problem(
        generate_classes(3000, 12, n_informative=6, weights=[0.95]), "balanced_accuracy"
    ),
    "small and noisy": Problem(generate_classes(300, 20, n_informative=4, flip_y=0.2)),
}
HELD_OUT_PROBLEMS = {
    "banknotes": Problem(read_table("banknote_authentication.csv")),
    "Wisconsin": Problem(read_table("breast-cancer-wisconsin.data", first_column=1)),
    "glass": Problem(read_table("glass.data", first_column=1)),
    "ionosphere": Problem(read_table("ionosphere.csv")),
    "penguins": Problem(read_table("penguins.csv", target=0, header=0)),
    "iris": Problem(read_bundled(datasets.load_iris)),
    "wine": Problem(read_bundled(datasets.load_wine)),
    "breast cancer": Problem(read_bundled(datasets.load_breast_cancer)),
    "Gaussian quantiles": Problem(
        bind_generator(datasets.make_gaussian_quantiles, n_samples=2000, n_features=5)
    ),
    "sine": Problem(bind_generator(make_sine), "r2"),
    "sign parity": Problem(bind_generator(make_sign_parity)),
    "Friedman 3": Problem(bind_generator(datasets.make_friedman3, 1000, noise=0.1), "r2"),
    "Student's t inputs": Problem(bind_generator(make_student_t)),
    "skewed targets": Problem(bind_generator(make_skewed_targets), "r2"),
    "ten outlier cells": Problem(bind_generator(make_outlier_cells, cell_count=10, class_count=3)),
    "300 columns": Problem(generate_classes(1500, 300, n_informative=15)),
    "2% positive": Problem(
        generate_classes(5000, 10, n_informative=5, weights=[0.98], flip_y=0), "balanced_accuracy"
    ),
}
