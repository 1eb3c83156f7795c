"""`load_matching`: new data is matched to a trained model's columns."""

import numpy as np
import pandas as pd
import pytest

from neurosim.common.errors import InputError
from neurosim.data import load, load_matching

NAMED_MODEL = {"columns": ("a", "b"), "target_columns": ("y",), "width": 2}
UNNAMED_MODEL = {"columns": None, "target_columns": None, "width": 2}


@pytest.mark.parametrize(
    ("model", "text", "targets"),
    [
        (NAMED_MODEL, "a,b,y\n1,2,u\n", [["u"]]),
        (NAMED_MODEL, "Y,note,B,A\nu,,2,1\n", [["u"]]),
        (NAMED_MODEL, "b,a\n2,1\n", None),
        (NAMED_MODEL, "a,b,y\n1,2,\n", None),
        (NAMED_MODEL, "1,2,u\n", [["u"]]),
        (NAMED_MODEL, "1,2\n", None),
        (UNNAMED_MODEL, "p,q,r\n1,2,3\n", [[3]]),
        (UNNAMED_MODEL, "p,q\n1,2\n", None),
    ],
)
def test_columns_match_by_name_or_position(write_table, model, text, targets):
    data = load_matching(write_table(text), **model)
    assert data.inputs.tolist() == [[1, 2]]
    assert (data.targets if targets is None else data.targets.tolist()) == targets


def test_target_matches_its_training_position(write_table):
    path = write_table("7,1,2\n8,3,4\n")
    positions = load(path, target=["1"]).target_positions
    data = load_matching(path, **UNNAMED_MODEL, target_positions=positions)
    assert (data.inputs.tolist(), data.targets.tolist()) == ([[1, 2], [3, 4]], [[7], [8]])


def test_dataframes_pairs_and_arrays_match():
    frame = pd.DataFrame({"b": [2], "a": [1]})
    for data in (frame, (frame, [0]), [[1, 2]], [1, 2], np.array([[[1], [2]]])):
        assert load_matching(data, **NAMED_MODEL).inputs.tolist() == [[1, 2]]
    one_input = UNNAMED_MODEL | {"width": 1}
    assert load_matching([1, 2], **one_input).inputs.tolist() == [[1], [2]]


def test_mismatched_data_is_rejected(write_table):
    with pytest.raises(InputError, match='lacks the model\'s column.* "a", "b"; it has "p", "y"'):
        load_matching(write_table("p,y\n1,2\n"), **NAMED_MODEL)
    with pytest.raises(InputError, match="has 4 column.*takes 2 input.*or 3 columns"):
        load_matching(write_table("1,2,3,4\n"), **NAMED_MODEL)
    with pytest.raises(InputError, match="has 3 input.*the model takes 2"):
        load_matching([[1, 2, 3]], **NAMED_MODEL)
    with pytest.raises(InputError, match=r"shape \(2, 1\), but the model takes \(1, 2\)"):
        load_matching(np.zeros((1, 2, 1)), **UNNAMED_MODEL, image_shape=(1, 2))


@pytest.mark.parametrize("shape", [(2, 1, 2, 3), (2, 2, 3, 1)])
def test_images_may_have_one_channel(shape):
    images = np.arange(12).reshape(shape)
    data = load_matching(images, **UNNAMED_MODEL | {"width": 6}, image_shape=(2, 3))
    assert data.inputs.tolist() == [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10, 11]]
