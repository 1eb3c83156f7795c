"""`load` on built-in data sets, arrays, DataFrames, .npz and IDX files, and image directories."""

import gzip
import struct
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import datasets

from neurosim.common.errors import InputError
from neurosim.data import Dataset, load

GATES = {
    "and": lambda a, b: a and b,
    "or": lambda a, b: a or b,
    "xor": lambda a, b: a != b,
    "nand": lambda a, b: not (a and b),
    "nor": lambda a, b: not (a or b),
    "xnor": lambda a, b: a == b,
}
IMAGES = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)


@pytest.mark.parametrize("name", GATES)
@pytest.mark.parametrize("levels", [(0, 1), (-1, 1)])
def test_gates_follow_their_truth_tables(name, levels):
    data = load(name, levels=levels)
    assert data.is_logic_gate
    assert data.inputs.tolist() == [[a, b] for a in levels for b in levels]
    assert data.targets.tolist() == [
        [levels[GATES[name](a > 0, b > 0)]] for a, b in data.inputs.tolist()
    ]


@pytest.mark.parametrize(
    ("name", "shape", "class_count"),
    [
        ("iris", (150, 4), 3),
        ("digits", (1797, 64), 10),
        ("cancer", (569, 30), 2),
        ("wine", (178, 13), 3),
        ("moons", (400, 2), 2),
    ],
)
def test_builtin_classification_sets_have_expected_shapes(name, shape, class_count):
    data = load(name, labelled=False)
    assert (data.inputs.shape, len(np.unique(data.targets)), data.task) == (
        shape,
        class_count,
        "classify",
    )
    assert data.image_shape == ((8, 8) if name == "digits" else None)


@pytest.mark.parametrize("name", ["iris", "digits", "cancer", "wine", "diabetes"])
def test_bundled_set_equals_what_scikit_learn_loads(name):
    load_bunch = getattr(datasets, f"load_{name.replace('cancer', 'breast_cancer')}")
    bunch, data = load_bunch(scaled=False) if name == "diabetes" else load_bunch(), load(name)
    targets = bunch.target if name == "diabetes" else bunch.target_names[bunch.target]
    np.testing.assert_array_equal(data.inputs, bunch.data, strict=True)
    np.testing.assert_array_equal(data.targets[:, 0], targets, strict=True)
    assert data.columns == (None if name == "digits" else tuple(bunch.feature_names))


def test_diabetes_is_an_unscaled_regression():
    data = load("diabetes")
    assert (data.task, data.columns[0], data.inputs[0, 0]) == ("regress", "age", 59)


def test_moons_lie_on_two_half_circles():
    data = load("moons")
    centres = np.where(data.targets == 0, [0, 0], [1, 0.5])
    radii = np.hypot(*(data.inputs - centres).T)
    assert radii.mean() == pytest.approx(1, abs=0.02)
    assert radii.std() == pytest.approx(0.1, abs=0.02)


def test_gates_and_moons_import_no_heavy_library():
    script = (
        "import sys, neurosim.data; neurosim.data.load('xor'); neurosim.data.load('iris');"
        "print(*{'pandas', 'sklearn', 'scipy', 'PIL', 'openpyxl', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_unknown_or_ambiguous_name_is_rejected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match='did you mean "digits"'):
        load("digit")
    with pytest.raises(InputError, match="gone.csv: no such file"):
        load("gone.csv")
    (tmp_path / "xor").write_text("1,2\n")
    with pytest.raises(InputError, match="write builtin:xor or ./xor"):
        load("xor")
    assert (len(load("builtin:xor")), len(load("./xor"))) == (4, 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_native_dtypes_are_not_copied(dtype):
    inputs = IMAGES.astype(dtype)
    data = load((inputs, [0, 1, 0, 1]))
    assert np.shares_memory(data.inputs, inputs)
    assert (data.inputs.shape, data.inputs.dtype, data.image_shape) == ((4, 6), dtype, (2, 3))


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float16, ">f8", object])
def test_other_dtypes_become_contiguous_float64(dtype):
    inputs = load((np.array([[1, 0], [1, 1]], dtype).T, ["a", "b"])).inputs
    assert (inputs.dtype, inputs.flags.c_contiguous) == (np.float64, True)
    assert inputs.tolist() == [[1, 1], [0, 1]]


def test_target_is_selected_from_dataframe_or_array():
    frame = pd.DataFrame({"kind": ["007", "7"], "a": [1, 2], "b": [0.5, 1.5]})
    data = load(frame, target=["kind"])
    assert (data.columns, data.targets.tolist()) == (("a", "b"), [["007"], ["7"]])
    pair = load((frame[["a", "b"]], frame["kind"].astype("category")))
    assert pair.compute_fingerprint() == data.compute_fingerprint()
    assert load(frame, target=["kind"], labelled=False).columns == ("a", "b")
    rows = [[1, 2, 3], [4, 5, 6]]
    assert load(rows).targets.tolist() == [[3], [6]]
    assert load(rows, target=["1", "-1"]).inputs.tolist() == [[2], [5]]
    assert load(rows, labelled=False).inputs.tolist() == rows
    assert load(rows, labelled=False).targets is None


def create_data_with_late_infinity():
    inputs = np.zeros((70_000, 3), np.float32)
    inputs[69_000, 2] = np.inf
    return inputs, np.zeros(70_000)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (([[0.5, np.nan]], [1]), 'row 1, column 2: "nan" is not a finite number'),
        (create_data_with_late_infinity(), 'row 69001, column 3: "inf"'),
        (([1, 2], [1, np.nan]), "the targets: row 2, column 1"),
        (([1, 2], ["a", None]), "the targets: row 2, column 1 is empty"),
        (([1, 2], ["a", np.nan]), "the targets: row 2, column 1 is empty"),
        (([1, None], [0, 1]), "row 2, column 1 is empty"),
        ((np.ma.array([1, 2], mask=[0, 1]), [0, 1]), "row 2, column 1"),
        (pd.DataFrame({"a": [1, 2], "y": ["u", None]}), 'row 2, column "y" is empty'),
        (pd.DataFrame({"a": pd.array([1, None]), "y": [0, 1]}), 'row 2, column "a" is empty'),
        (([1, 2, 3], [0, 1]), "3 rows of inputs, but targets of shape"),
        ([[1, 2], [3]], "the same length"),
        (([1j, 2j], [0, 1]), "complex128"),
        ((np.zeros((2, 2, 2, 3)), [0, 1]), "grayscale images"),
        (([], []), "has no rows"),
        (IMAGES, "no targets to learn"),
    ],
)
def test_invalid_in_memory_data_is_rejected(data, message):
    with pytest.raises(InputError, match=message):
        load(data)


def test_invalid_target_selection_is_rejected():
    with pytest.raises(InputError, match="no header.*a position from 1 to 2"):
        load([[1, 2]], target=["0"])
    with pytest.raises(InputError, match="as a target twice"):
        load([[1, 2, 3]], target=["3", "-1"])
    with pytest.raises(InputError, match="omit --target"):
        load("xor", target=["a"])


def test_in_memory_codes_must_be_integers():
    with pytest.raises(InputError, match='row 2, column 1: "0.5" is not an integer code'):
        load(([1.0, 0.5], [0, 1]), codes=True)


def test_selected_rows_determine_the_fingerprint():
    data = Dataset("d", IMAGES, np.arange(4), test=load("xor"))
    subset = data.select_rows([3, 1])
    assert (subset.targets.tolist(), subset.inputs[:, 0].tolist()) == ([[3], [1]], [18, 6])
    assert (subset.image_shape, subset.test, len(data.select_rows([]))) == ((2, 3), None, 0)
    datasets = [
        data,
        subset,
        data.select_rows([1, 3]),
        data.select_rows(slice(None)),
        data.select_rows([]),
    ]
    assert len({dataset.compute_fingerprint() for dataset in datasets}) == 5
    assert (
        Dataset("other", IMAGES[[3, 1]], [3, 1]).compute_fingerprint()
        == subset.compute_fingerprint()
    )


def test_npz_arrays_are_found_by_key(tmp_path):
    path = tmp_path / "d.npz"
    np.savez_compressed(path, x_train=IMAGES, y_train=list("abab"), x_test=IMAGES[:1], y_test=["b"])
    data = load(path)
    assert (data.inputs.dtype, data.image_shape, data.test.targets.tolist()) == (
        np.uint8,
        (2, 3),
        [["b"]],
    )
    np.savez(path, X=[[1, 2]], y=[3])
    assert load(path).targets.tolist() == [[3]]
    np.savez(path, first=[1], second=[2])
    with pytest.raises(InputError, match='has the arrays "first", "second"; name the inputs x'):
        load(path)
    np.savez(path, x=[1], y=np.array([{}]))
    with pytest.raises(InputError, match="pickled objects"):
        load(path)


def encode_idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def test_idx_directory_loads_both_splits(tmp_path):
    labels = np.array([3, 1, 4, 1], np.uint8)
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(encode_idx(IMAGES)))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(encode_idx(labels))
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(encode_idx(IMAGES[2:]))
    (tmp_path / "t10k-labels.idx1-ubyte").write_bytes(encode_idx(labels[2:]))
    data = load(tmp_path)
    assert data.inputs.tolist() == IMAGES.reshape(4, 6).tolist()
    assert (data.inputs.dtype, data.image_shape, data.task) == (np.uint8, (2, 3), "classify")
    assert data.test.targets.tolist() == [[4], [1]]
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(encode_idx(IMAGES)[:-1])
    with pytest.raises(InputError, match="has 39 bytes, but .* takes 40"):
        load(tmp_path)


def write_image(path, mode, size, colour):
    path.parent.mkdir(exist_ok=True)
    Image.new(mode, size, colour).save(path)


def test_image_subdirectories_become_classes(tmp_path):
    write_image(tmp_path / "круг" / "a.PNG", "RGBA", (3, 2), (0, 0, 0, 0))
    write_image(tmp_path / "box" / "a.bmp", "RGB", (3, 2), (255, 0, 0))
    write_image(tmp_path / "box" / "b.png", "I;16", (3, 2), 100 * 257)
    for ignored_file in ("box/.DS_Store", "box/Thumbs.db", "README.txt"):
        (tmp_path / ignored_file).write_text("")
    data = load(tmp_path)
    assert data.inputs.tolist() == [[76] * 6, [100] * 6, [255] * 6]  # red's luma weight is 0.299
    assert (data.targets[:, 0].tolist(), data.image_shape) == (["box", "box", "круг"], (2, 3))

    write_image(tmp_path / "box" / "c.pgm", "L", (9, 9), 50)
    with pytest.raises(InputError, match="c.pgm: is 9 wide and 9 high, but .*a.bmp is 3 wide"):
        load(tmp_path)
    assert load(tmp_path, image_size=(1, 2)).inputs[2].tolist() == [50, 50]

    (tmp_path / "box" / "d.heic").write_text("an unsupported format")
    with pytest.raises(InputError, match="d.heic: is damaged, or is not an image"):
        load(tmp_path, image_size=(1, 2))


@pytest.mark.parametrize(("names", "labels"), [(["1", "2"], [1, 2]), (["07", "7"], ["07", "7"])])
def test_numeric_directory_names_become_integer_labels(tmp_path, names, labels):
    for name in names:
        write_image(tmp_path / name / "a.png", "L", (1, 1), 0)
    assert load(tmp_path).targets[:, 0].tolist() == labels


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # orientation: rotate 90 degrees clockwise
    Image.fromarray(np.array([[1, 2]], np.uint8)).save(tmp_path / "a.png", exif=exif)
    data = load(tmp_path / "a.png", labelled=False)
    assert (data.inputs.tolist(), data.image_shape) == ([[1, 2]], (2, 1))
