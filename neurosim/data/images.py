"""Reads image files as 8-bit grayscale, with one subdirectory per class."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from neurosim.common.errors import InputError
from neurosim.data import limits
from neurosim.data.dataset import Dataset
from neurosim.data.files import check_size, translate_read_errors
from neurosim.data.tabular.cells import normalize_cell
from neurosim.data.tabular.table import Array

_FORMATS_BY_SUFFIX = {
    ".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".jfif": "JPEG", ".bmp": "BMP", ".gif": "GIF",
    ".tif": "TIFF", ".tiff": "TIFF", ".webp": "WEBP", ".pbm": "PPM", ".pgm": "PPM", ".ppm": "PPM",
}  # fmt: skip
_IGNORED_SUFFIXES = (".txt", ".md", ".csv", ".json", ".xml", ".db", ".ini")  # metadata and caches
_TIFF_BITS_PER_SAMPLE, _TIFF_PHOTOMETRIC, _TIFF_SAMPLE_FORMAT = 258, 262, 339  # tag numbers


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _FORMATS_BY_SUFFIX


def read_images(path: Path, size: tuple[int, int] | None) -> Dataset:
    """Reads a directory of class subdirectories or, unlabelled, one image or a flat directory.

    Args:
        path: An image file or a directory.
        size: The (height, width) to resize to. If None, all images must have the same size.
    """
    if size is not None and min(size) < 1:
        raise InputError(f"the image size {size} needs a height and a width of at least 1")
    if not path.is_dir():
        return Dataset(str(path), _stack_images(path, [path], size))
    entries = sorted(entry for entry in path.iterdir() if _is_visible(Path(entry.name)))
    class_directories = [entry for entry in entries if entry.is_dir()]
    unlabelled_files = [entry for entry in entries if is_image(entry) and not entry.is_dir()]
    if {directory.name.lower() for directory in class_directories} >= {"train", "test"}:
        raise InputError(
            f"{path}: its subdirectories train and test are not classes; "
            "pass the train directory as the data, and the test directory with --test"
        )
    files_by_class = {directory: _list_class_files(directory) for directory in class_directories}
    labelled_files = [file for files in files_by_class.values() for file in files]
    if not labelled_files and not unlabelled_files:
        raise InputError(
            f"{path}: has no IDX files (such as train-images-idx3-ubyte) and no class "
            "subdirectories with images; to load a table, pass the file itself"
        )
    if not labelled_files:
        return Dataset(str(path), _stack_images(path, unlabelled_files, size))
    if unlabelled_files:
        raise InputError(
            f"{unlabelled_files[0]}: is not in a class subdirectory; move it into one, or remove it"
        )
    labels = []
    for directory, files in files_by_class.items():
        if not files:
            raise InputError(f"{directory}: has no images; add some, or remove the directory")
        labels += [normalize_cell(directory.name)] * len(files)
    are_integers = all(label.isdecimal() and label == str(int(label[:18])) for label in labels)
    targets = np.array(labels, np.int64 if are_integers else str)
    return Dataset(str(path), _stack_images(path, labelled_files, size), targets, task="classify")


def _is_visible(path: Path) -> bool:
    return not any(part.startswith((".", "__MACOSX")) for part in path.parts)


def _list_class_files(directory: Path) -> list[Path]:
    """Includes unknown suffixes, so that an unsupported image raises an error, not a skip."""
    return sorted(
        file
        for file in directory.rglob("*")
        if _is_visible(file.relative_to(directory))
        and not file.is_dir()
        and file.suffix.lower() not in _IGNORED_SUFFIXES
    )


def _stack_images(source: Path, files: list[Path], size: tuple[int, int] | None) -> Array:
    height, width = size or _read_grayscale(files[0], None).shape
    check_size(source, len(files) * height * width, limits.MAX_ARRAY_BYTES)
    images = np.empty((len(files), height, width), np.uint8)
    for index, file in enumerate(files):
        image = _read_grayscale(file, size)
        if image.shape != (height, width):
            raise InputError(
                f"{file}: is {image.shape[1]} wide and {image.shape[0]} high, but {files[0]} is "
                f"{width} wide and {height} high; resize the images, or pass an image size"
            )
        images[index] = image
    return images


def _read_grayscale(path: Path, size: tuple[int, int] | None) -> Array:
    from PIL import Image, ImageOps

    formats = sorted(set(_FORMATS_BY_SUFFIX.values()))
    with (
        translate_read_errors(path, f"an image in one of {', '.join(formats)}", Exception),
        warnings.catch_warnings(action="ignore"),
        Image.open(path, formats=formats) as file,
    ):
        if file.width * file.height > limits.MAX_IMAGE_PIXELS:
            raise InputError(
                f"{path}: has more than the limit of {limits.MAX_IMAGE_PIXELS:,} pixels; "
                "downscale it"
            )
        image = ImageOps.exif_transpose(file)
        if image.mode == "F" or image.mode.startswith("I"):
            image = Image.fromarray(_scale_wide_pixels(path, image, getattr(file, "tag_v2", {})))
        elif image.has_transparency_data:
            background = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(background, image.convert("RGBA"))
        image = image.convert("L")
        return np.asarray(image.resize(size[::-1], Image.Resampling.BOX) if size else image)


def _scale_wide_pixels(path: Path, image: Any, tiff_tags: Mapping[int, Any]) -> Array:
    """Scales pixels of over 8 bits to 0..255, where Pillow's `convert` would clip them."""
    (bit_count, *_) = tiff_tags.get(_TIFF_BITS_PER_SAMPLE, (16,))
    is_unsigned = tiff_tags.get(_TIFF_SAMPLE_FORMAT, (1,))[0] == 1
    if image.mode == "F" or bit_count > 16 or not is_unsigned:
        raise InputError(
            f"{path}: has floating-point, signed or 32-bit pixels, whose range is undefined; "
            "save it with 8 or 16 unsigned bits per pixel"
        )
    pixels = np.rint(np.asarray(image) * (255 / (2**bit_count - 1))).clip(0, 255).astype(np.uint8)
    is_white_zero = tiff_tags.get(_TIFF_PHOTOMETRIC) == 0  # Pillow inverts only up to 8 bits
    return np.asarray(255 - pixels if is_white_zero else pixels)
