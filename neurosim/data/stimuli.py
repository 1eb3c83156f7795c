"""Generates shapes and letters on a 20 x 20 retina.

Figures are rasterized in integer arithmetic, so the images are identical on every machine.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from neurosim.backends import rng
from neurosim.common.errors import InputError, suggest_name, validate_model
from neurosim.data.dataset import Dataset

RETINA_SIZE = 20
SHAPES = ("square", "circle", "diamond", "triangle")
# Comma-separated polylines of "xy" points, on a grid 5 wide and 7 high. "40" is the top right.
LETTERS = {
    "A": "06 02 20 42 46,04 44",
    "B": "00 06 36 45 44 33 03,33 42 41 30 00",
    "C": "41 30 10 01 05 16 36 45",
    "D": "00 06 26 44 42 20 00",
    "E": "40 00 06 46,03 33",
    "F": "40 00 06,03 33",
    "G": "41 30 10 01 05 16 46 43 23",
    "H": "00 06,40 46,03 43",
    "I": "10 30,20 26,16 36",
    "J": "40 45 36 16 05",
    "K": "00 06,40 03 46",
    "L": "00 06 46",
    "M": "06 00 23 40 46",
    "N": "06 00 46 40",
    "O": "10 01 05 16 36 45 41 30 10",
    "P": "06 00 30 41 42 33 03",
    "Q": "10 01 05 16 26 44 41 30 10,24 46",
    "R": "06 00 30 41 42 33 03,23 46",
    "S": "41 30 10 01 02 13 33 44 45 36 16 05",
    "T": "00 40,20 26",
    "U": "00 05 16 36 45 40",
    "V": "00 26 40",
    "W": "00 16 22 36 40",
    "X": "00 46,40 06",
    "Y": "00 23 40,23 26",
    "Z": "00 40 06 46",
}
_SUBPIXELS = 16  # per photocell and axis: the resolution at which figures are drawn and shifted
_SINE_BITS = 14  # low enough that every C library rounds the sine of an integer degree identically
_IMAGES_PER_CHUNK = 1024


class RetinaStimulusOptions(BaseModel):
    """How figures are projected onto the retina. Lengths are in photocells."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    count: int = Field(1000, ge=1, le=200_000, description="number of images")
    size: int = Field(12, ge=4, le=RETINA_SIZE, description="height of a figure")
    shift: float = Field(2.0, ge=0, le=RETINA_SIZE, description="maximum shift along each axis")
    rotation: int = Field(0, ge=0, le=180, description="maximum rotation, in degrees")
    noise: float = Field(0.0, ge=0, le=1, description="probability that a photocell is inverted")
    seed: int = Field(0, ge=0, lt=2**32)


def stimuli(figures: Sequence[str], name: str = "stimuli", **options: Any) -> Dataset:
    """Generates binary 20 x 20 images, cycling through `figures`, each labelled with its figure.

    Args:
        figures: Distinct names from `SHAPES` or `LETTERS`, in either case.
        name: The data set's name, used in messages.
        **options: `count` (number of images), `size` (figure height, in photocells), `shift`
            (maximum shift along each axis, in photocells), `rotation` (maximum degrees in either
            direction), `noise` (probability that a photocell is inverted) and `seed`.

    Returns:
        A classification data set of uint8 images.

    Raises:
        InputError: If a figure is unknown or repeated, or an option is invalid.
    """
    settings = validate_model(RetinaStimulusOptions, options, name)
    labels = [_resolve_figure(figure, name) for figure in figures]
    if not labels or len(set(labels)) < len(labels):
        raise InputError(f"{name}: name at least one figure, and each only once")
    bitmaps = np.stack([_rasterize_figure(label, settings.size) for label in labels])
    figure_indices = np.arange(settings.count) % len(labels)
    max_shift = round(settings.shift * _SUBPIXELS)
    x_shifts = _draw_symmetric_integers(settings, "across", max_shift)
    y_shifts = _draw_symmetric_integers(settings, "down", max_shift)
    angles = _draw_symmetric_integers(settings, "angle", settings.rotation)
    images = np.empty((settings.count, RETINA_SIZE, RETINA_SIZE), np.uint8)
    for start in range(0, settings.count, _IMAGES_PER_CHUNK):
        chunk = slice(start, start + _IMAGES_PER_CHUNK)
        images[chunk] = _project_figures(
            bitmaps, figure_indices[chunk], x_shifts[chunk], y_shifts[chunk], angles[chunk]
        )
        images[chunk] ^= _draw_noise_mask(settings, start, images[chunk].shape)
    return Dataset(name, images, np.array(labels)[figure_indices], task="classify")


def load_stimuli_from_spec(spec: str, default_figures: Sequence[str]) -> Dataset:
    """Generates the stimuli for a `spec` such as `letters:E,F,rotation=30`."""
    items = [item.partition("=") for item in spec.partition(":")[2].split(",") if item.strip()]
    pairs = [(key.strip(), value.strip()) for key, equals, value in items if equals]
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"{spec}: an option is given twice")
    figures = [key.strip() for key, equals, _ in items if not equals]
    settings = validate_model(RetinaStimulusOptions, dict(pairs), spec)
    return stimuli(figures or default_figures, spec, **settings.model_dump())


def _resolve_figure(figure: str, dataset_name: str) -> str:
    for spelling in (figure.lower(), figure.upper()):
        if spelling in SHAPES or spelling in LETTERS:
            return spelling
    suggestion = suggest_name(figure, [*SHAPES, *LETTERS])
    raise InputError(f'{dataset_name}: there is no figure "{figure}"; {suggestion}')


def _draw_symmetric_integers(settings: RetinaStimulusOptions, stream: str, bound: int) -> Any:
    """Draws one uniform integer in [-bound, bound] per image."""
    words = rng.draw_words(settings.seed, f"stimuli.{stream}", settings.count).astype(np.int64)
    return (words * (2 * bound + 1) >> 32) - bound


def _draw_noise_mask(
    settings: RetinaStimulusOptions, first_image_index: int, shape: tuple[int, ...]
) -> Any:
    counters = np.arange(math.prod(shape), dtype=np.uint32) + first_image_index * RETINA_SIZE**2
    words = rng.draw_word(rng.get_stream_key(settings.seed, "stimuli.noise"), counters)
    return (words < settings.noise * 2.0**32).reshape(shape)


def _rasterize_figure(figure: str, size: int) -> Any:
    """Returns a subpixel bitmap with an empty border.

    The coordinates x and y are odd, and measure half subpixels from the centre.
    """
    half_size = size * _SUBPIXELS
    y, x = np.ogrid[-half_size - 1 : half_size + 2 : 2, -half_size - 1 : half_size + 2 : 2]
    bounding_box = (abs(x) < half_size) & (abs(y) < half_size)
    if figure in LETTERS:
        return bounding_box & _rasterize_strokes(LETTERS[figure], x, y, half_size)
    shape_masks = {
        "square": bounding_box,
        "circle": x * x + y * y < half_size * half_size,
        "diamond": abs(x) + abs(y) < half_size,
        "triangle": 2 * abs(x) < y + half_size,
    }
    return bounding_box & shape_masks[figure]


def _rasterize_strokes(strokes: str, x: Any, y: Any, half_size: int) -> Any:
    """Draws polylines with round caps and a thickness of a sixth of the figure's height."""
    radius = half_size // 6
    pitch = (half_size - radius) // 3
    mask = False
    for stroke in strokes.split(","):
        points = [((int(xy[0]) - 2) * pitch, (int(xy[1]) - 3) * pitch) for xy in stroke.split()]
        for (x0, y0), (x1, y1) in pairwise(points):
            dx, dy = x1 - x0, y1 - y0
            squared_length = dx**2 + dy**2
            # The offset from the segment's nearest point, times `squared_length` to stay integer.
            projection = np.clip((x - x0) * dx + (y - y0) * dy, 0, squared_length)
            offset_x = (x - x0) * squared_length - projection * dx
            offset_y = (y - y0) * squared_length - projection * dy
            mask = mask | (offset_x**2 + offset_y**2 <= (radius * squared_length) ** 2)
    return mask


def _project_figures(
    bitmaps: Any, figure_indices: Any, x_shifts: Any, y_shifts: Any, angles: Any
) -> Any:
    """Samples each shifted and rotated bitmap at the centres of the photocells."""
    sine, cosine = (_compute_sines(angles + phase)[:, None, None] for phase in (0, 90))
    centres = (np.arange(RETINA_SIZE) - RETINA_SIZE // 2) * _SUBPIXELS + _SUBPIXELS // 2
    x, y = centres - x_shifts[:, None, None], centres[:, None] - y_shifts[:, None, None]
    bitmap_size = bitmaps.shape[1]
    column, row = (
        np.clip((rotated >> _SINE_BITS) + bitmap_size // 2, 0, bitmap_size - 1)
        for rotated in (x * cosine + y * sine, y * cosine - x * sine)
    )
    return bitmaps[figure_indices[:, None, None], row, column]


def _compute_sines(degrees: Any) -> Any:
    """Returns fixed-point sines with `_SINE_BITS` fraction bits."""
    return np.rint(np.sin(np.radians(degrees)) * 2**_SINE_BITS).astype(np.int64)
