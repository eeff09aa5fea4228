"""Sample textures, mosaics with known truth, and generated scribbles. Nothing is downloaded."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import skimage.data
from scipy import ndimage
from skimage.morphology import skeletonize
from sklearn.utils import Bunch

from ._grid.labels import CODE_DTYPE, UNLABELLED, class_counts
from ._grid.mosaics import compose, random_regions
from ._validation.images import check_images
from ._validation.parameters import check_number
from ._validation.targets import check_targets, label_table

__all__ = ["load_sample_mosaic", "load_textures", "make_mosaic", "make_scribbles"]

MAX_MOSAIC_SIDE = 2**14
THIN_DEPTH = 6  # pixels from a region's edge to its deepest point


def load_textures() -> dict[str, np.ndarray]:
    """Photographs of brick, grass and gravel, which are installed with scikit-image.

    Returns
    -------
    dict
        From name to a 512×512 uint8 image.

    Examples
    --------
    >>> {name: image.shape for name, image in load_textures().items()}
    {'brick': (512, 512), 'grass': (512, 512), 'gravel': (512, 512)}
    """
    return {name: getattr(skimage.data, name)() for name in ("brick", "grass", "gravel")}


def load_sample_mosaic(
    shape: tuple[int, int] = (512, 512), *, n_regions: int = 7, random_state: Any = 0
) -> Bunch:
    """A whole task: a patch of each sample texture to train on, and a mosaic to segment.

    The patches are the photographs' top halves, and the mosaic is cut from the bottom halves.

    Parameters
    ----------
    shape, n_regions, random_state
        As in `make_mosaic`.

    Returns
    -------
    Bunch
        ``patches`` and their ``names``; the mosaic's ``image``; and its ``truth``, an array of
        those names.

    Examples
    --------
    >>> sample = load_sample_mosaic((96, 128))
    >>> sample.names, sample.image.shape
    (['brick', 'grass', 'gravel'], (96, 128))
    """
    textures = load_textures()
    held_out = {name: texture[256:] for name, texture in textures.items()}
    image, truth = make_mosaic(
        held_out, shape=shape, n_regions=n_regions, random_state=random_state
    )
    patches = [texture[:256] for texture in textures.values()]
    return Bunch(patches=patches, names=list(textures), image=image, truth=truth)


def make_mosaic(
    patches: Any,
    labels: Any = None,
    *,
    shape: tuple[int, int] = (512, 512),
    n_regions: int | None = None,
    random_state: Any = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill random regions, which have curved borders, with the textures of the patches.

    A patch that is smaller than its region is mirrored.

    Parameters
    ----------
    patches : batch of images, or dict from label to image
    labels : sequence, optional
        One label for each patch; several patches may share one. By default 0, 1, 2...
    shape : (int, int), default=(512, 512)
    n_regions : int, optional
        By default twice the number of classes. Each class gets an equal number, give or take one.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    image : ndarray of shape (H, W) or (H, W, C)
    truth : ndarray of shape (H, W)

    Examples
    --------
    >>> dark, light = np.zeros((8, 8)), np.ones((8, 8))
    >>> image, truth = make_mosaic([dark, light], shape=(40, 60), random_state=0)
    >>> np.array_equal(image, truth)
    True
    """
    if isinstance(patches, Mapping):
        patches, labels = list(patches.values()), list(patches) if labels is None else labels
    images = check_images(patches).images
    labels = np.arange(len(images)) if labels is None else labels
    targets = check_targets(labels, [image.shape for image in images], ignore_label=None)
    if not all(targets.whole):
        raise ValueError("A mosaic is made of whole patches: give one label for each, not a mask.")
    if np.shape(shape) != (2,):
        raise ValueError(f"shape must be (height, width); got {shape!r}.")
    for side in shape:
        check_number("Each side of shape", side, 1, MAX_MOSAIC_SIDE, whole=True)
    check_number("n_regions", n_regions, 1, 4096, None, whole=True)

    rng = np.random.default_rng(random_state)
    n_classes = len(targets.classes)
    patch_codes = np.array([codes[0, 0] for codes in targets.codes])
    in_turn = np.resize(rng.permutation(n_classes), n_regions or 2 * n_classes)
    regions = random_regions(shape, len(in_turn), rng)
    region_codes = _keep_apart(in_turn, regions, rng)
    sources = [images[rng.choice(np.flatnonzero(patch_codes == code))] for code in region_codes]
    image = compose(regions, sources, rng)
    return image[:, :, 0] if image.shape[2] == 1 else image, targets.classes[region_codes][regions]


def _keep_apart(codes: np.ndarray, regions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle the regions' classes so that few neighbours share one, which would hide a border."""
    pairs = [(regions[:-1], regions[1:]), (regions[:, :-1], regions[:, 1:])]
    sides = np.hstack([[one[one != other], other[one != other]] for one, other in pairs])
    orders = (rng.permutation(codes) for _ in range(64))
    return min(orders, key=lambda order: np.count_nonzero(np.equal(*order[sides])))


def make_scribbles(
    truth: Any, *, width: int = 5, length: float = 1.0, n_slices: int = 3, random_state: Any = None
) -> np.ndarray:
    """Draw a wandering stroke inside each region of a mask, well clear of its borders.

    Regions under a twentieth the size of their class's largest get none. A region that is too thin
    to wander in, such as a line or a mesh, gets strokes along parts of its middle.

    Parameters
    ----------
    truth : array-like of shape (H, W) or (D, H, W)
    width : int, default=5
        The brush's diameter in pixels.
    length : float, default=1.0
        A stroke's length, in units of the square root of its region's area.
    n_slices : int, default=3
        A volume is painted on this many evenly spaced slices, and on the slice that shows most of
        any class that those miss.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    ndarray of the shape of ``truth``
        The truth under the strokes, and elsewhere -1 (``""`` among strings).

    Examples
    --------
    >>> truth = np.repeat([[0] * 32 + [1] * 32], 64, axis=0)
    >>> np.unique(make_scribbles(truth, random_state=0)).tolist()
    [-1, 0, 1]
    """
    if np.ndim(truth) not in (2, 3):
        raise ValueError(
            f"truth must be one (H, W) or (D, H, W) mask; got shape {np.shape(truth)}."
        )
    check_number("width", width, 1, 1024, whole=True)
    check_number("length", length, 0, 100, whole=False)
    check_number("n_slices", n_slices, 1, 2**20, whole=True)
    classes, [codes], _ = check_targets([truth], [np.shape(truth)], "auto", ndim=None)
    rng = np.random.default_rng(random_state)
    scribbles = np.full(codes.shape, UNLABELLED, CODE_DTYPE)
    planes, painted = (x.reshape(-1, *codes.shape[-2:]) for x in (codes, scribbles))
    for index in _slices_to_paint(planes, len(classes), n_slices):
        for code in range(len(classes)):
            painted[index][_strokes(planes[index] == code, width, length, rng)] = code
    return label_table(classes, "auto")[scribbles]


def _slices_to_paint(planes: np.ndarray, n_classes: int, n_slices: int) -> np.ndarray:
    counts = np.array([class_counts(plane, n_classes) for plane in planes])
    spaced = (2 * np.arange(n_slices) + 1) * len(planes) // (2 * n_slices)
    return np.union1d(spaced, counts.argmax(axis=0)[~counts[spaced].any(axis=0)])


def _strokes(own: np.ndarray, width: int, length: float, rng: np.random.Generator) -> np.ndarray:
    """Where one class of a plane is painted."""
    regions, painted = ndimage.label(own)[0], np.zeros(own.shape, bool)
    areas = np.bincount(regions.ravel())[1:]
    for index, window in enumerate(ndimage.find_objects(regions)):
        if areas[index] >= areas.max() / 20:
            inside = regions[window] == index + 1
            depth = ndimage.distance_transform_edt(np.pad(inside, 1))
            paint = _wander if depth.max() > THIN_DEPTH else _follow
            path = paint(depth, int(length * np.sqrt(areas[index])), rng)[1:-1, 1:-1]
            painted[window] |= (ndimage.distance_transform_edt(~path) <= width / 2) & inside
    return painted


def _follow(depth: np.ndarray, n_steps: int, rng: np.random.Generator) -> np.ndarray:
    """The pixels of the region's skeleton that are nearest to a few of them."""
    path = np.zeros(depth.shape, bool)
    middle = np.argwhere(skeletonize(depth > 0))
    starts = rng.choice(middle, n_steps // 32 + 1)
    distances = np.linalg.norm(middle[:, None] - starts, axis=2).min(axis=1)
    path[*middle[np.argsort(distances, kind="stable")[: max(2 * n_steps, 1)]].T] = True
    return path


def _wander(depth: np.ndarray, n_steps: int, rng: np.random.Generator) -> np.ndarray:
    """The pixels of a smooth walk from a region's deepest point, half of it each way."""
    start = np.array(np.unravel_index(depth.argmax(), depth.shape), float)
    deepest, first_heading = depth.max(), rng.uniform(0, 2 * np.pi)
    path = np.zeros(depth.shape, bool)
    path[tuple(start.astype(int))] = True

    def depth_at(point: np.ndarray, heading: float, distance: float) -> float:
        ahead = point + distance * np.array([np.sin(heading), np.cos(heading)])
        return float(ndimage.map_coordinates(depth, ahead[:, None], order=1)[0])

    for heading in (first_heading, first_heading + np.pi):
        point, phase = start, rng.uniform(0, 2 * np.pi)
        for step in range(n_steps // 2):
            heading += np.sin(phase + 4 * step / deepest) * 2 / deepest
            if depth_at(point, heading, deepest / 3) < deepest / 3:
                left, right = (depth_at(point, heading + turn, deepest / 3) for turn in (0.5, -0.5))
                heading += np.copysign(min(5 / deepest, 1), left - right)
            if depth_at(point, heading, 1) < max(deepest / 6, 1):
                break
            point = point + np.array([np.sin(heading), np.cos(heading)])
            path[tuple(np.rint(point).astype(int))] = True
    return path
