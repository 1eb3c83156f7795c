"""Loading of released, corrupt and oversized model files."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurosim
from neurosim.common.errors import InputError

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "models"


@pytest.mark.parametrize(
    "path", sorted(FIXTURE_DIRECTORY.glob("*.npz")), ids=lambda path: path.stem
)
def test_released_model_files_load_and_resume(path):
    expected, model = json.loads(path.with_suffix(".json").read_text()), neurosim.load_model(path)
    is_exact = model.backend.is_integer
    for epochs, outputs in enumerate(expected["outputs_after_more_epochs"]):
        trained = neurosim.train("iris", resume=model, epochs=epochs).model
        prediction = neurosim.predict(trained, expected["inputs"])
        np.testing.assert_allclose(prediction.outputs, outputs, rtol=0 if is_exact else 1e-4)
    assert (
        neurosim.predict(path, expected["inputs"]).predictions.tolist() == expected["predictions"]
    )


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.npz"
    neurosim.train("iris", backend="mark1", hidden=3, momentum=0.5, epochs=1, out=path)
    return path


def assert_usable_or_rejected(path):
    """The model must work or raise `InputError`. Any other exception, or a crash, is a failure."""
    try:
        neurosim.inspect(path).to_json()
        assert len(neurosim.predict(path, "iris").predictions) == 150
        neurosim.train("iris", resume=path, epochs=1)
    except InputError as error:
        assert str(error)


@given(data=st.data())
def test_corrupt_bytes_are_usable_or_rejected(model_path, data):
    content = bytearray(model_path.read_bytes())
    offset = data.draw(st.integers(0, len(content) - 1))
    content[offset : offset + data.draw(st.sampled_from([0, 1, 10**6]))] = data.draw(
        st.binary(max_size=2)
    )
    model_path.with_name("damaged.npz").write_bytes(content)
    assert_usable_or_rejected(model_path.with_name("damaged.npz"))


def iter_key_paths(value, path=()):
    """Yields the path of keys and indices to every node of a JSON value."""
    if not isinstance(value, dict | list):
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*path, key)
        yield from iter_key_paths(item, (*path, key))


@settings(max_examples=400)
@given(data=st.data())
def test_corrupt_fields_are_usable_or_rejected(model_path, data):
    arrays = dict(np.load(model_path))
    header = parent = json.loads(arrays["header"].tobytes())
    *path, last_key = data.draw(st.sampled_from(list(iter_key_paths(header))))
    for key in path:
        parent = parent[key]
    parent[last_key] = data.draw(
        st.sampled_from([None, -1, 0, 2, 0.5, 1e30, "x", "step", [], [1], {}, True])
    )
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    if data.draw(st.integers(0, 3)) == 0:
        name = data.draw(st.sampled_from(sorted(set(arrays) - {"header"})))
        arrays = dict(np.load(model_path))
        arrays[name] = data.draw(
            st.sampled_from([np.zeros(2), arrays[name].T, arrays[name] * 1e30])
        )
    np.savez(model_path.with_name("edited.npz"), **arrays)
    assert_usable_or_rejected(model_path.with_name("edited.npz"))


def test_load_rejects_excessive_compression_ratio(tmp_path):
    np.savez_compressed(tmp_path / "m.npz", header=np.zeros(2**26, np.uint8))
    with pytest.raises(InputError, match="unpacks to 67,108,992 bytes"):
        neurosim.load_model(tmp_path / "m.npz")


def test_load_rejects_oversized_array_header(tmp_path):
    member = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(member, header)
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        archive.writestr("header.npy", member.getvalue())
    with pytest.raises(InputError, match="damaged"):
        neurosim.load_model(tmp_path / "m.npz")


def test_load_rejects_pickled_array(tmp_path):
    np.savez(tmp_path / "m.npz", header=np.array([{}], object))
    with pytest.raises(InputError, match="dtype object, which is not numeric"):
        neurosim.load_model(tmp_path / "m.npz")


def test_load_rejects_newer_format_version(tmp_path):
    np.savez(tmp_path / "m.npz", header=np.frombuffer(b'{"format_version": 99}', np.uint8))
    with pytest.raises(InputError, match="needs a newer neurosim"):
        neurosim.load_model(tmp_path / "m.npz")
