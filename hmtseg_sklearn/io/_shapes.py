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
from ._image import Image, is_placed, is_stack
from ._raster import Box, Refused, reading

BLOCK = 512
MIN_SPAN = 2  # pixels; shapes that all lie within less are in degrees
MAX_OVERHANG = 0.05  # of an image's side, by which a shape may have been dragged off it
QUPATH_REGION = "Region*"  # marks where to annotate; QuPath itself never trains on it
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,8})(\.0+)?")


@dataclass
class Shapes:
    """Shapes in an image's pixel coordinates, in the order in which they are drawn."""

    geometries: np.ndarray
    places: np.ndarray  # of each one's class among the entries
    entries: list[Any]  # the classes: all numbers or all names
    colors: dict[Any, Color]
    # Each one's index along the axes before the rows; none if it holds throughout.
    planes: np.ndarray

    def __post_init__(self) -> None:
        self.tree = shapely.STRtree(self.geometries)

    def burn(self, window: Box) -> np.ndarray:
        """Each pixel's place among the entries, or -1. A polygon takes the centres inside it.

        Shapes that hold throughout a stack give one plane.
        """
        *stack, rows, columns = window[-2 - self.planes.shape[1] :]
        if not stack:
            return self._burn_plane((rows, columns), np.ones(len(self.planes), bool))
        result = np.full([part.stop - part.start for part in window], -1, np.int16)
        for plane in np.unique(self.planes, axis=0):
            if all(part.start <= i < part.stop for i, part in zip(plane, stack, strict=True)):
                at = tuple(i - part.start for i, part in zip(plane, stack, strict=True))
                result[at] = self._burn_plane((rows, columns), (self.planes == plane).all(axis=1))
        return result

    def _burn_plane(self, window: Window, chosen: np.ndarray) -> np.ndarray:
        result = np.full([part.stop - part.start for part in window], -1, np.int16)
        # GDAL looks at all of a polygon's edges for each row, so large ones are cut to blocks.
        for block in blocks(result.shape, BLOCK):
            top, left = (part.start + at.start for part, at in zip(block, window, strict=True))
            part = result[block].copy()
            box = shapely.box(left, top, left + part.shape[1], top + part.shape[0])
            near = np.sort(self.tree.query(box))
            near = near[chosen[near]]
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
    """The shapes that lie on an image. Without ``class_field`` they are a region, of one class."""
    layers, sides = read_layers(path, class_field), like.grid_shape[-2:]
    with reading(path, f"shapes on {name_of(like)}"), Env():
        planes = _planes(layers, like, is_region=class_field is None)
        geometries = np.concatenate([_in_pixels(layer, like) for layer in layers])
    titles = [title for layer in layers for title in layer.classes]
    n_unnamed, for_qupath = titles.count(None), any(layer.for_qupath for layer in layers)
    titles = [None if for_qupath and title == QUPATH_REGION else title for title in titles]
    if all(title is None for title in titles):
        raise ValueError(
            f"No shape in {path} has a class in the field {class_field!r}. Fill it in, or name "
            f"another with {setting('class_field')}."
        )
    if n_unnamed:
        message = f"{n_unnamed} shape(s) in {path} have no class, and are left out."
        warnings.warn(message, stacklevel=2)

    parts, owners = _simple_parts(geometries, sides)
    if not len(parts):
        hint = "" if like.transform else "It has no georeferencing, so shapes must be in pixels."
        raise missed(path, like, hint)
    if like.transform is None or all(_is_in_pixels(layer, like) for layer in layers):
        _check_fit(path, like, geometries, refuse=for_qupath)
    named = np.array([titles[owner] is not None for owner in owners])
    parts, owners = parts[named], owners[named]
    labels = [titles[owner] for owner in owners]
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
    return Shapes(parts[order], places[order], entries.tolist(), colors, planes[owners[order]])


def _planes(layers: list[Layer], like: Image, is_region: bool) -> np.ndarray:
    """As `Shapes.planes`. QuPath and ImageJ say which slice and frame a shape was drawn on."""
    planes = np.concatenate(
        [np.zeros((len(x.shapes), 2), int) if x.planes is None else x.planes for x in layers]
    )
    n_planes = len(np.unique(planes, axis=0))
    if n_planes == 1 and (is_region or not is_stack(like)):
        return planes[:, :0]
    if not is_stack(like):
        raise Refused(
            f"has shapes on {n_planes} slices or frames, but {name_of(like)} is a single image. "
            "Use the stack that they were drawn on, or export those of one plane."
        )
    if any(layer.planes is None for layer in layers):
        raise Refused(
            f"holds shapes, which cannot label the stack {name_of(like)}, since they do not name "
            "their slices as QuPath's and ImageJ's can. Save the labels as a stack of its shape."
        )
    sides = like.grid_shape[:-2]
    # QuPath may take for slices what the user calls frames, or the reverse.
    along_one = len(sides) == 1 and not planes.any(axis=0).all()
    indices = planes.sum(axis=1, keepdims=True) if along_one else planes
    if indices.shape[1] != len(sides) or ((indices < 0) | (indices >= sides)).any():
        frame, depth = planes.max(axis=0)
        raise Refused(
            f"has shapes up to z={depth} and t={frame}, but {name_of(like)} has the shape "
            f"{like.grid_shape} ({like.grid_axes}). Use the stack that they were drawn on."
        )
    return indices


def _check_fit(path: Path, like: Image, geometries: np.ndarray, refuse: bool) -> None:
    """Shapes in pixels that lie mostly outside their image were drawn on a larger one.

    QuPath keeps to its image, so its shapes are refused. Other programs let one draw anywhere.
    """
    height, width = like.grid_shape[-2:]
    reach = shapely.bounds(geometries)[:, 2:]
    is_far = (reach > np.multiply([width, height], 1 + MAX_OVERHANG)).any(axis=1)
    far = shapely.make_valid(geometries[is_far])
    inside = shapely.intersection(far, shapely.box(0, 0, width, height))
    # Of points their number, of lines their length, and of polygons their area.
    measures = shapely.get_num_coordinates, shapely.length, shapely.area
    kinds = shapely.get_dimensions(far)
    total, kept = (np.choose(kinds, [measure(x) for measure in measures]) for x in (far, inside))
    if not (n_outside := np.count_nonzero(kept < total / 2)):
        return
    right, bottom = np.nanmax(reach, axis=0)
    message = (
        f"{n_outside} shape(s) in {path} lie mostly outside {name_of(like)}: they reach "
        f"x={right:.0f} and y={bottom:.0f}, but it is {width} by {height} pixels. If it was "
        "reduced or cropped, use the image that they were drawn on, or move and scale them to fit."
    )
    if refuse:
        raise ValueError(message)
    warnings.warn(message, stacklevel=2)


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


def _could_be_degrees(layer: Layer) -> bool:
    left, bottom, right, top = shapely.total_bounds(layer.shapes)
    return bool(max(-left, right) <= 360 and max(-bottom, top) <= 90)


def _seems_in_degrees(layer: Layer) -> bool:
    left, bottom, right, top = shapely.total_bounds(layer.shapes)
    return _could_be_degrees(layer) and max(right - left, top - bottom) < MIN_SPAN


def _is_in_pixels(layer: Layer, like: Image) -> bool:
    """Whether shapes are ImageJ's or QuPath's, and not a map's whose fields only look like that."""
    if layer.for_qupath and like.crs and like.transform and _seems_in_degrees(layer):
        on_map = shapely.box(*footprint(like, whole(like.shape), CRS.from_user_input(layer.crs)))
        return not shapely.intersects(on_map, shapely.envelope(layer.shapes)).any()
    return layer.for_qupath or layer.by_imagej


def _in_pixels(layer: Layer, like: Image) -> np.ndarray:
    """A layer's shapes as (column, row), with None for those that are far from the image."""
    if _is_in_pixels(layer, like):
        return layer.shapes
    if like.transform is None:
        if is_placed(like):
            raise Refused(
                f"cannot be placed on {name_of(like)}, which has only control points. Warp the "
                "image to a map first."
            )
        if layer.crs and _seems_in_degrees(layer):
            raise Refused(
                f"seems to be in degrees, but {name_of(like)} has no georeferencing. Use the "
                "georeferenced image, or shapes in pixels."
            )
        # QGIS shows an image that has no place below the x axis.
        _, bottom, _, top = shapely.total_bounds(layer.shapes)
        flip = -1 if top <= 0 or -bottom > top else 1
        return shapely.transform(layer.shapes, lambda points: points * [1, flip])

    # Many programs write a projected CRS's coordinates to GeoJSON, and do not say so.
    stated = layer.crs and not (layer.assumed and not _could_be_degrees(layer))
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
