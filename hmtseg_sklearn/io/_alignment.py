"""Laying a mask over its image: pixel for pixel or, if both are on the map, by their places."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._grid.tiles import Window
from .._validation.resampling import whole
from .._validation.wording import setting
from ..measure._ground import to_map
from ._image import Image, is_stack
from ._raster import Box, Lazy, Raster, check_size, reading

REMEDY = "Paint with a hard pencil, resize by nearest neighbour, and save as PNG or TIFF."
_OPPOSITES = str.maketrans("LRAPSI", "RLPAIS")  # left, anterior, superior and their opposites
Decode = Callable[[np.ndarray], np.ndarray]  # from a mask's values to int16, with -1 for none


def refuse_lossy(raster: Raster) -> None:
    if raster.lossy:
        raise ValueError(
            f"{raster.path} is a JPEG or a lossy WebP, which gives a mask too many colours. "
            + REMEDY
        )


def name_of(like: Image) -> str:
    return str(like.path or "the image")


def footprint(like: Image, window: Window, crs: Any) -> tuple[float, float, float, float]:
    """The least and greatest x and y of a window of an image, in another CRS."""
    from rasterio.warp import transform_bounds

    rows, columns = np.meshgrid(*([part.start, part.stop] for part in window))
    x, y = to_map(like.transform, rows, columns)
    bounds = x.min(), y.min(), x.max(), y.max()
    if not (crs and like.crs) or crs == like.crs:
        return bounds
    left, bottom, right, top = transform_bounds(like.crs, crs, *bounds)
    if left > right:  # across the date line
        left, right = -180, 180
    return left, bottom, right, top


def _under(mask: Image, like: Image, window: Window) -> Window | None:
    """The part of a mask that a window of the image can lie on."""
    left, bottom, right, top = footprint(like, window, mask.crs)
    x, y = np.meshgrid([left, right], [bottom, top])
    columns, rows = to_map(~mask.transform, y, x)
    if not np.isfinite([rows, columns]).all():
        return None
    down, across = (
        slice(max(int(np.floor(places.min())) - 2, 0), min(int(np.ceil(places.max())) + 2, n))
        for places, n in zip((rows, columns), mask.shape, strict=False)
    )
    return (down, across) if down.start < down.stop and across.start < across.stop else None


def _same_grid(mask: Image, like: Image) -> bool:
    if mask.shape[:2] != like.shape[:2] or (mask.crs and like.crs and mask.crs != like.crs):
        return False
    corners = np.meshgrid([0, like.shape[0]], [0, like.shape[1]])
    columns, rows = to_map(~mask.transform @ like.transform, *corners)
    return bool(np.allclose([rows, columns], corners, rtol=0, atol=0.01))


def _transform_at(image: Image, window: Window) -> Any:
    return image.transform @ image.transform.translation(window[1].start, window[0].start)


def align(raster: Raster, like: Image) -> Callable[[Any, Decode], np.ndarray]:
    """What reads and decodes the mask under a window of the image; -1 where it does not reach."""
    raster = _facing_as(raster, like)
    mask = raster.header

    def read(window: Box, decode: Decode) -> np.ndarray:
        with reading(raster.path):
            check_size((*(part.stop - part.start for part in window), mask.shape[-1]), False)
        return decode(raster.read(window))

    if mask.transform is None or like.transform is None or _same_grid(mask, like):
        _check_shape(mask, like)
        return read
    with reading(raster.path, f"a mask of {name_of(like)}"):
        overlap = _under(mask, like, whole(like.shape))
    if overlap is None:
        raise missed(raster.path, like)

    def warp(window: Window, decode: Decode) -> np.ndarray:
        # Decoding comes first. A warped file would not tell what lies beyond it from its no-data.
        from rasterio.warp import reproject

        result = np.full([part.stop - part.start for part in window], -1, np.int16)
        if (part := _under(mask, like, window)) is not None:
            # Where either lacks a CRS they are taken to share one, and which is of no account.
            crs = (mask.crs, like.crs) if mask.crs and like.crs else ("EPSG:3857",) * 2
            source = {"src_transform": _transform_at(mask, part), "src_crs": crs[0]}
            target = {"dst_transform": _transform_at(like, window), "dst_crs": crs[1]}
            reproject(read(part, decode), result, src_nodata=-1, dst_nodata=-1, **source, **target)
        return result

    return warp


def _facing_as(raster: Raster, like: Image) -> Raster:
    """A mask of a body, with its axes in the order and sense of its scan's."""
    own, wanted = (x.extras.get("directions") for x in (raster.header, like))
    if not (own and wanted) or own == wanted:
        return raster
    order = [max(own.find(x), own.find(x.translate(_OPPOSITES))) for x in wanted]
    flips = [slice(None, None, 1 if x in own else -1) for x in wanted]
    values = raster.read(()).transpose(*order, 3)[*flips]
    return replace(raster, values=Lazy.of(values, 3))


class MissedImage(ValueError):
    """A mask or shapes lie wholly outside their image."""


def missed(path: Any, like: Image, hint: str = "") -> MissedImage:
    return MissedImage(
        f"{path} lies wholly outside {name_of(like)}. "
        + (hint or "Check that they belong together, and that each has the right CRS.")
    )


def _check_shape(mask: Image, like: Image) -> None:
    if mask.grid_shape == like.grid_shape:
        return
    remedy = "Paint the mask on the image at its full size."
    if is_stack(like):
        remedy = "Save a mask with a page for each slice and frame, unlabelled where need be."
    elif is_stack(mask):
        remedy = f"If the image is a stack too, name its axes with {setting('axes')}."
    elif mask.grid_shape == like.grid_shape[::-1]:
        remedy += " An image is turned by its EXIF orientation, as viewers do."
    raise ValueError(
        f"{mask.path} has shape {mask.grid_shape}, but {name_of(like)} has {like.grid_shape}. "
        + remedy
    )
