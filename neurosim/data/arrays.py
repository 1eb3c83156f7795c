"""Readers for array files: NumPy's .npz and .npy, and the IDX format of MNIST."""

import math
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from neurosim.common.errors import InputError
from neurosim.common.text import format_count, format_names, quote_text
from neurosim.data import limits
from neurosim.data.dataset import Dataset
from neurosim.data.files import check_archive_size, check_size, read_bytes, translate_read_errors
from neurosim.data.tabular.table import Array

# (inputs key, targets key), in order of preference.
_NPZ_TRAIN_KEYS = (
    ("x_train", "y_train"),
    ("train_images", "train_labels"),
    ("x", "y"),
    ("inputs", "targets"),
    ("data", "target"),
    ("images", "labels"),
    ("features", "labels"),
    ("arr_0", "arr_1"),
)
_NPZ_TEST_KEYS = (("x_test", "y_test"), ("test_images", "test_labels"))
_IDX_FILE_NAME = re.compile(r"(.*?)(images|labels)[-._]idx\d[-._]\w+(\.gz)?", re.IGNORECASE)
_IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_npy(path: Path) -> Array:
    with translate_read_errors(path, "a NumPy .npy file", Exception), path.open("rb") as file:
        check_size(path, path.stat().st_size, limits.MAX_ARRAY_BYTES)
        return _read_array(str(path), file, path.stat().st_size)


def read_npz(path: Path) -> Dataset:
    """Reads the arrays that have conventional keys, or the archive's only array as inputs."""
    # A corrupt header can raise almost any exception type.
    with translate_read_errors(path, "a NumPy .npz file", Exception):
        check_archive_size(path, limits.MAX_ARRAY_BYTES)
        with zipfile.ZipFile(path) as archive:
            members = {
                member.filename.removesuffix(".npy").lower(): member
                for member in archive.infolist()
            }

            def read_member(key: str) -> Array:
                with archive.open(members[key]) as file:
                    return _read_array(f"{path}: {quote_text(key)}", file, members[key].file_size)

            def read_split(name: str, key_pairs: tuple[tuple[str, str], ...]) -> Dataset | None:
                candidates = [pair for pair in key_pairs if pair[0] in members]
                if not candidates:
                    return None
                inputs_key, targets_key = max(candidates, key=lambda pair: pair[1] in members)
                inputs = read_member(inputs_key)
                targets = read_member(targets_key) if targets_key in members else None
                return Dataset(name, inputs, targets)

            train = read_split(str(path), _NPZ_TRAIN_KEYS)
            test = read_split(f"{path} (test part)", _NPZ_TEST_KEYS)
            if train is None and len(members) == 1:
                train, test = Dataset(str(path), read_member(next(iter(members)))), None
    if train is None and test is None:
        raise InputError(
            f"{path}: has the arrays {format_names(list(members))}; name the inputs x and "
            "the targets y, or use x_train, y_train, x_test and y_test"
        )
    return _combine_splits(train, test)


def read_idx_directory(directory: Path) -> Dataset | None:
    """Reads the IDX files in `directory`. Returns None if it contains none."""
    paths_by_prefix: dict[str, dict[str, Path]] = {}
    for path in sorted(directory.iterdir()):
        match = _IDX_FILE_NAME.fullmatch(path.name)
        if match and path.is_file() and not path.name.startswith("."):
            paths_by_prefix.setdefault(match[1].lower(), {}).setdefault(match[2].lower(), path)
    if not paths_by_prefix:
        return None
    test_prefixes = [prefix for prefix in paths_by_prefix if "t10k" in prefix or "test" in prefix]
    train_prefixes = [prefix for prefix in paths_by_prefix if prefix not in test_prefixes]
    if len(test_prefixes) > 1 or len(train_prefixes) > 1:
        raise InputError(
            f"{directory}: has several sets of IDX files ({format_names(list(paths_by_prefix))}); "
            "move each set to its own directory"
        )
    train = test = None
    if train_prefixes:
        train = _read_idx_split(str(directory), paths_by_prefix[train_prefixes[0]])
    if test_prefixes:
        test = _read_idx_split(f"{directory} (test part)", paths_by_prefix[test_prefixes[0]])
    return _combine_splits(train, test)


def _read_array(name: str, file: IO[bytes], byte_count: int) -> Array:
    """Reads one .npy array, after checking that its header declares at most `byte_count` bytes."""
    npy = np.lib.format
    is_version_1 = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(
            f"{name}: contains pickled objects, which can execute code and are never loaded; "
            "convert the arrays with .astype(float) or .astype(str) before saving"
        )
    if math.prod(shape) * max(dtype.itemsize, 1) > byte_count:
        raise ValueError(f"shape {shape} needs more bytes than the file contains")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _combine_splits(train: Dataset | None, test: Dataset | None) -> Dataset:
    """Attaches `test` to `train`. Returns `test` itself if there is no training split."""
    if train is None:
        assert test is not None
        return test
    if test is not None and test.inputs.shape[1] != train.inputs.shape[1]:
        raise InputError(
            f"{train.name}: the training rows have {format_count(train.inputs.shape[1], 'input')}, "
            f"but the test rows have {test.inputs.shape[1]:,}"
        )
    return replace(train, test=test)


def _read_idx_split(name: str, paths: dict[str, Path]) -> Dataset:
    if "images" not in paths:
        raise InputError(f"{paths['labels']}: has no matching images file in its directory")
    labels = _read_idx_file(paths["labels"]) if "labels" in paths else None
    has_integer_labels = labels is not None and labels.dtype.kind in "iu"
    images = _read_idx_file(paths["images"])
    return Dataset(name, images, labels, task="classify" if has_integer_labels else None)


def _read_idx_file(path: Path) -> Array:
    contents = read_bytes(path, limits.MAX_ARRAY_BYTES)
    magic = contents[:4].ljust(4, b"\0")
    type_code, dimension_count = magic[2], magic[3]
    header_size = 4 + 4 * dimension_count
    is_valid = magic[:2] == b"\0\0" and type_code in _IDX_DTYPES and 1 <= dimension_count <= 4
    if not is_valid or len(contents) < header_size:
        raise InputError(f"{path}: has no valid IDX header; download it again")
    shape = np.frombuffer(contents, ">u4", dimension_count, 4).tolist()
    dtype = np.dtype(_IDX_DTYPES[type_code])
    expected_size = header_size + math.prod(shape) * dtype.itemsize
    if len(contents) != expected_size or 0 in shape:
        raise InputError(
            f"{path}: has {len(contents):,} bytes, but its header gives the shape {tuple(shape)}, "
            f"which takes {expected_size:,}; download it again"
        )
    # `astype` makes a writable copy. Compiled kernels treat a read-only array as another type.
    values = np.frombuffer(contents, dtype, offset=header_size).reshape(shape)
    return values.astype(dtype.newbyteorder("="))
