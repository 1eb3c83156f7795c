"""The small public data sets that are bundled with scikit-learn.

They are read from its files, because importing scikit-learn takes longer than most training runs.
"""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from neurosim.data.dataset import Dataset

_IRIS_COLUMNS = tuple(
    f"{part} {dimension} (cm)" for part in ("sepal", "petal") for dimension in ("length", "width")
)
_WINE_COLUMNS = (
    *("alcohol", "malic_acid", "ash", "alcalinity_of_ash", "magnesium", "total_phenols"),
    *("flavanoids", "nonflavanoid_phenols", "proanthocyanins", "color_intensity", "hue"),
    *("od280/od315_of_diluted_wines", "proline"),
)
_CANCER_COLUMNS = tuple(
    statistic.format(measurement)
    for statistic in ("mean {}", "{} error", "worst {}")
    for measurement in (
        *("radius", "texture", "perimeter", "area", "smoothness", "compactness", "concavity"),
        *("concave points", "symmetry", "fractal dimension"),
    )
)
_DIABETES_COLUMNS = ("age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6")


def _find_data_file(file_name: str) -> Path:
    package = find_spec("sklearn")
    assert package and package.origin, "scikit-learn is a dependency"
    return Path(package.origin).parent / "datasets" / "data" / file_name


def _load_labelled_table(name: str, file_name: str, columns: tuple[str, ...]) -> Dataset:
    """The first line holds two counts and the class names, and the last column a class index."""
    header, *lines = _find_data_file(file_name).read_text("utf-8").splitlines()
    rows = np.loadtxt(lines, delimiter=",")
    labels = np.array(header.split(",")[2:])[rows[:, -1].astype(int)]
    return Dataset(name, rows[:, :-1].copy(), labels, columns, ("target",), task="classify")


def _load_digits() -> Dataset:
    rows = np.loadtxt(_find_data_file("digits.csv.gz"), delimiter=",")
    images = rows[:, :-1].reshape(-1, 8, 8)
    return Dataset("digits", images, rows[:, -1].astype(int), task="classify")


def _load_diabetes() -> Dataset:
    inputs = np.loadtxt(_find_data_file("diabetes_data_raw.csv.gz"))
    targets = np.loadtxt(_find_data_file("diabetes_target.csv.gz"))
    return Dataset("diabetes", inputs, targets, _DIABETES_COLUMNS, ("target",), task="regress")


SKLEARN_DATASETS: dict[str, Callable[[], Dataset]] = {
    "iris": partial(_load_labelled_table, "iris", "iris.csv", _IRIS_COLUMNS),
    "digits": _load_digits,
    "cancer": partial(_load_labelled_table, "cancer", "breast_cancer.csv", _CANCER_COLUMNS),
    "wine": partial(_load_labelled_table, "wine", "wine_data.csv", _WINE_COLUMNS),
    "diabetes": _load_diabetes,
}
