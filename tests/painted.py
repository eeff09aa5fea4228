"""Small scenes for the tests of the napari plugin, with and without its window."""

import numpy as np
from skimage import data
from skimage.util import view_as_blocks

SHAPE = (96, 160)
# A stroke in each texture of `scene`, as its class and its box.
STROKES = {1: np.s_[15:80, 28:33], 2: np.s_[15:80, 125:130]}


def scene(offset=0, shape=SHAPE):
    """Brick on the left, and grass on the right."""
    rows, half = slice(offset, offset + shape[0]), shape[1] // 2
    return np.hstack([data.brick()[rows, :half], data.grass()[rows, :half]])


def strokes(shape=SHAPE):
    values = np.zeros(shape, np.uint8)
    for number, box in STROKES.items():
        values[box] = number
    return values


def accuracy(labels):
    half = labels.shape[-1] // 2
    return (np.mean(labels[..., :half] == 1) + np.mean(labels[..., half:] == 2)) / 2


def files_in(folder):
    """A run's results, without its record, which says how it was started."""
    paths = (path for path in folder.rglob("*.*") if path.name != "run.json")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def dimmed(pixels):
    return (0.6 * pixels).astype(np.uint8)


class SmallNetwork:
    """Stands in for a pretrained one, with each cell's mean and deviation as its features."""

    revision, checksum, stride, n_features = None, "", 14, 2

    def __call__(self, rgb):
        cells = view_as_blocks(rgb.mean(axis=2), (self.stride, self.stride))
        return np.dstack([cells.mean(axis=(2, 3)), cells.std(axis=(2, 3))])
