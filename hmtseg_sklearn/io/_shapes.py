"""From polygons, lines and points to the pixels that they label."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio import CRS, Affine, Env, features, warp

from .._colors import Color
from .._grid.tiles import Window
from .._validation.resampling import blocks, whole
from .._validation.targets import MAX_CLASSES
from .._validation.wording import setting
from ..measure._ground import to_map
from ._alignment import footprint, missed, name_of
from ._features import Layer, read_layers
from ._image import Image, is_placed
from ._raster import Refused, reading

BLOCK = 512
MIN_SPAN = 2  # pixels; shapes that all lie within less are in degrees
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,8})(\.0+)?")


@dataclass
class Shapes:
    """Shapes in an image's pixel coordinates, in the order in which they are drawn."""

    geometries: np.ndarray
    places: np.ndarray  # of each one's class among the entries
    entries: list[Any]  # the classes: all numbers or all names
    colors: dict[Any, Color]

    def __post_init__(self) -> None:
        self.tree = shapely.STRtree(self.geometries)

    def burn(self, window: Window) -> np.ndarray:
        """Each pixel's place among the entries, or -1. A polygon takes the centres inside it."""
        result = np.full([part.stop - part.start for part in window], -1, np.int16)
        # GDAL looks at all of a polygon's edges for each row, so large ones are cut to blocks.
        for block in blocks(result.shape, BLOCK):
            top, left = (part.start + at.start for part, at in zip(block, window, strict=True))
            part = result[block].copy()
            box = shapely.box(left, top, left + part.shape[1], top + part.shape[0])
            near = np.sort(self.tree.query(box))
            shapes = self.geometries[near]
            large = (shapely.get_num_coordinates(shapes) > BLOCK) & (shapely.area(shapes) > 0)
            shapes[large] = shapely.clip_by_rect(shapes[large], *box.bounds)
            pairs = [
                (shape, place)
                for shape, place in zip(shapes, self.places[near].tolist(), strict=True)
                if not shape.is_empty
            ]
            if pairs:
                transform = Affine.translation(left, top)
                result[block] = features.rasterize(pairs, out=part, transform=transform)
        return result


def read_shapes(path: Path, like: Image, class_field: str | None) -> Shapes:
    """The shapes that lie on an image. Without ``class_field`` they are all of one class."""
    layers = read_layers(path, class_field)
    with reading(path, f"shapes on {name_of(like)}"), Env():
        geometries = np.concatenate([_in_pixels(layer, like) for layer in layers])
    titles = [title for layer in layers for title in layer.classes]
    if all(title is None for title in titles):
        raise ValueError(
            f"No shape in {path} has a class in the field {class_field!r}. Fill it in, or name "
            f"another with {setting('class_field')}."
        )
    if None in titles:
        message = f"{titles.count(None)} shape(s) in {path} have no class, and are left out."
        warnings.warn(message, stacklevel=2)

    parts, owners = _simple_parts(geometries, like.shape)
    if not len(parts):
        hint = "" if like.transform else "It has no georeferencing, so shapes must be in pixels."
        raise missed(path, like, hint)
    named = np.array([titles[owner] is not None for owner in owners])
    parts, labels = parts[named], [titles[owner] for owner in owners[named]]
    numbered = all(title is None or _WHOLE_NUMBER.fullmatch(title) for title in titles)

    def entry(title: Any) -> Any:
        return int(float(title)) if numbered else title

    entries, places = np.unique(np.array([entry(x) for x in labels], object), return_inverse=True)
    if len(entries) > MAX_CLASSES:
        raise ValueError(
            f"{path} has {len(entries)} values of {class_field!r}, and the limit is {MAX_CLASSES} "
            f"classes. Name the field that holds the class with {setting('class_field')}."
        )
    colors = {entry(k): v for layer in layers for k, v in layer.colors.items() if k in titles}
    # Smaller shapes go on top, as the holes and details that they were drawn for.
    order = np.argsort(-shapely.area(parts), kind="stable")
    return Shapes(parts[order], places[order], entries.tolist(), colors)


def _simple_parts(geometries: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Single polygons, lines and points on the image, and the geometry that each came from."""
    frame = shapely.box(0, 0, shape[1], shape[0])
    parts = geometries.copy()
    # Drawing a line takes as long as the line is, so those that reach far out are cut.
    bounds = shapely.bounds(parts)
    far = (np.abs(bounds) > 2 * max(shape)).any(axis=1)
    parts[far] = shapely.intersection(shapely.make_valid(parts[far]), frame)
    # Freehand outlines often cross themselves, and could not be cut to blocks.
    intricate = shapely.get_num_coordinates(parts) > BLOCK
    parts[intricate] = shapely.make_valid(parts[intricate])
    owners = np.arange(len(parts))
    while (shapely.get_type_id(parts) > 3).any():
        parts, sources = shapely.get_parts(parts, return_index=True)
        owners = owners[sources]
    kept = shapely.intersects(frame, parts)
    parts, owners = parts[kept], owners[kept]
    # A polygon may be too small or thin to hold a pixel's centre, and must still count.
    slight = (shapely.get_type_id(parts) == 3) & (shapely.area(parts) < shapely.length(parts) / 2)
    dots = shapely.point_on_surface(parts[slight])
    return np.concatenate([parts, dots]), np.concatenate([owners, owners[slight]])


def _in_pixels(layer: Layer, like: Image) -> np.ndarray:
    """A layer's shapes as (column, row), with None for those that are far from the image."""
    left, bottom, right, top = shapely.total_bounds(layer.shapes)
    like_degrees = max(-left, right) <= 360 and max(-bottom, top) <= 90
    if layer.in_pixels:
        return layer.shapes
    if like.transform is None:
        if is_placed(like):
            raise Refused(
                f"cannot be placed on {name_of(like)}, which has only control points. Warp the "
                "image to a map first."
            )
        if layer.crs and like_degrees and max(right - left, top - bottom) < MIN_SPAN:
            raise Refused(
                f"seems to be in degrees, but {name_of(like)} has no georeferencing. Use the "
                "georeferenced image, or shapes in pixels."
            )
        # QGIS shows an image that has no place below the x axis.
        flip = -1 if top <= 0 or -bottom > top else 1
        return shapely.transform(layer.shapes, lambda points: points * [1, flip])

    # Many programs write a projected CRS's coordinates to GeoJSON, and do not say so.
    stated = layer.crs and not (layer.assumed and not like_degrees)
    crs = CRS.from_user_input(layer.crs) if stated and like.crs else like.crs
    box = shapely.box(*footprint(like, whole(like.shape), crs))
    # Far shapes may not exist in the image's CRS at all.
    near = layer.shapes.copy()
    near[~shapely.intersects(box, shapely.envelope(near))] = None

    def move(points: np.ndarray) -> np.ndarray:
        x, y = points.T
        if len(points) and crs != like.crs:
            x, y = np.array(warp.transform(crs, like.crs, x, y))
        return np.stack(to_map(~like.transform, y, x), axis=1)

    return shapely.transform(near, move)
