"""The mean linear intercept of grains, and their size number by ASTM E112."""

from typing import Any

import numpy as np
from scipy import ndimage
from skimage.measure import label

from .._grid.missing import missing_pixels
from .._validation.images import FromFile
from .._validation.parameters import check_number
from ._codes import check_labels
from ._lines import length_unit
from ._scale import Scale, scale_of

_INTERCEPT_AT_ZERO = 0.32  # mm, for the size number 0; each number halves the grains' area
# Pairs of neighbours along test lines at 0, 90, 45 and 135 degrees, and the steps (across, down).
_NEIGHBOURS: list[tuple[Any, Any]] = [
    (np.s_[:, :-1], np.s_[:, 1:]),
    (np.s_[:-1], np.s_[1:]),
    (np.s_[1:, :-1], np.s_[:-1, 1:]),
    (np.s_[:-1, :-1], np.s_[1:, 1:]),
]
_STEPS = np.array([[1, 0], [0, 1], [1, -1], [1, 1]])


def grain_size(
    regions: Any, like: Any = None, *, boundary_label: Any = None, unit: str | None = None
) -> dict[str, np.ndarray]:
    """One row, with the number of grains, their mean linear intercept and their size number.

    Every row, column and diagonal of pixels is a test line, and the four directions count alike.

    Parameters
    ----------
    regions : array of shape (H, W)
        Whole numbers, in which a grain is a set of equal pixels that are joined by their sides: a
        map from ``GHMTContourExtractor(output="regions")``, or one that numbers the grains.
        Negative and masked pixels are missing.
    like : io.Image, optional
        The image, for its pixel size and its missing pixels.
    boundary_label : int, optional
        The value of the walls, if the map has any. Each of their pixels joins the nearest grain.
    unit : str, optional
        As in `object_table`.

    Returns
    -------
    dict of ndarray
        ``count``, of which ``edge_count`` touch the image's edge or missing pixels;
        ``mean_intercept``, the test lines' length for each boundary that they cross; ``unit``; and
        ``grain_size_number``, ASTM E112's G, which is ``2 * log2(0.32 mm / mean_intercept)``. G is
        NaN if the image has no pixel size, and both are if no boundary is crossed.

    Examples
    --------
    >>> from hmtseg_sklearn import io
    >>> rows, columns = np.indices((400, 400)) // 20
    >>> squares = (rows + columns) % 2
    >>> table = grain_size(squares, io.Image(squares, pixel_size=2e-6))
    >>> table["count"].tolist(), table["grain_size_number"].round(1).tolist()
    ([400], [6.4])
    """
    regions = check_labels(regions, like)
    if len(regions.shape) != 2 or regions.dtype.kind not in "bui":
        raise ValueError(
            f"regions must be one (H, W) map of whole numbers; got {regions.dtype} of shape "
            f'{regions.shape}. Set output="regions" on the extractor.'
        )
    scale = scale_of(like, regions.shape, unit)
    numbers = _number_grains(regions, like, boundary_label)
    rates = np.array([_crossing_rate(numbers[one], numbers[other]) for one, other in _NEIGHBOURS])

    def mean_intercept(scale: Scale) -> float:
        [frame] = scale.frames(*(np.array([side // 2]) for side in scale.shape))
        return 1 / (np.mean(rates / np.linalg.norm(_STEPS @ frame.T, axis=1)) or np.nan)

    size_number = np.nan
    if scale_of(like, regions.shape, None).unit != "px":
        in_mm = mean_intercept(scale_of(like, regions.shape, "mm"))
        size_number = 2 * np.log2(_INTERCEPT_AT_ZERO / in_mm)
    rim = ~ndimage.binary_erosion(numbers > 0)
    return {
        "count": np.array([numbers.max()]),
        "edge_count": np.array([np.count_nonzero(np.unique(numbers[rim]))]),
        "mean_intercept": np.array([mean_intercept(scale)]),
        "unit": np.array([length_unit(scale)]),
        "grain_size_number": np.array([size_number]),
    }


def _number_grains(regions: Any, like: Any, boundary_label: Any) -> np.ndarray:
    """From 1, with 0 for missing pixels."""
    regions = np.asanyarray(regions[:])
    values = np.ma.getdata(regions).astype(np.int64)
    missing, walls = np.ma.getmaskarray(regions) | (values < 0), np.zeros(values.shape, bool)
    if boundary_label is not None:
        if not isinstance(boundary_label, bool | np.bool_):
            check_number("boundary_label", boundary_label, 0, 2**62, whole=True)
        walls = values == boundary_label
    pixels = like.pixels if isinstance(like, FromFile) else like
    if (
        isinstance(pixels, np.ndarray)
        and (holes := missing_pixels(np.atleast_3d(pixels))) is not None
    ):
        missing = missing | holes
    numbers = label(np.where(missing | walls, 0, values + 1), connectivity=1)
    if walls.any() and numbers.any():
        nearest = ndimage.distance_transform_edt(numbers == 0, None, False, return_indices=True)
        numbers = np.where(missing, 0, numbers[tuple(nearest)])
    return numbers


def _crossing_rate(ones: np.ndarray, others: np.ndarray) -> float:
    """The share of the steps between pixels that cross a boundary."""
    present = (ones > 0) & (others > 0)
    return float((ones != others)[present].mean()) if present.any() else 0.0
