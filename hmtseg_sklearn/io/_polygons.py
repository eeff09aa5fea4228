"""Writing the objects of a label map as polygons, for a GIS or for QuPath."""

import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .. import measure
from .._validation.wording import setting
from ..measure._tiles import shifted, steps, tiles, with_rim
from ._image import Image, check_flat
from ._legend import LabelFormat, Legend
from ._reading import File
from ._vectors import coordinates, in_degrees, placed, put_layer
from ._writers import drafted, to_indices

MAX_OUTLINE = 2**27  # sides of pixels, in all
MAX_OWN_OUTLINE = 2**24  # and of one object, whose points are all held as Python numbers at once
CACHE_BYTES = 2**28  # for GDAL to hold a row of blocks of the widest slide
LAYER = "regions"
Rings = list[np.ndarray]


def write_polygons(
    path: File,
    labels: Any,
    like: Any = None,
    *,
    model: Any = None,
    legend: Legend | None = None,
    classes: Any = None,
    min_size: Any = 1,
    connectivity: int = 1,
    split: bool = False,
    fill_holes: Any = False,
    unit: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write a feature for each row of `measure.object_table`, along the pixels' own edges.

    Parameters
    ----------
    path : path
        A ``.gpkg`` is in the CRS of ``like``, and needs the ``geo`` extra. A ``.geojson`` is in
        degrees if ``like`` is on a map, and otherwise in pixels, as QuPath takes it.
    labels, like, model, legend, overwrite
        As in `write_labels`.
    classes, min_size, connectivity, split, fill_holes, unit
        As in `measure.object_table`.
    """
    indices, form, like = to_indices(labels, like, model, legend)
    check_flat(like, "Polygons")

    def index(label: Any) -> int:
        return int(form.encode(np.array([label]))[0])

    if classes is not None:
        classes = [*map(index, [classes] if np.isscalar(classes) else classes)]
    if isinstance(min_size, Mapping):
        min_size = {index(label): size for label, size in min_size.items()}
    with drafted(path, (".gpkg", ".geojson"), like, overwrite) as draft:
        objects = measure.find_objects(
            np.ma.masked_equal(indices, form.missing_index, copy=False),
            like,
            classes=classes,
            min_size=min_size,
            connectivity=connectivity,
            split=split,
            fill_holes=fill_holes,
            unit=unit,
        )
        put_polygons(draft, objects, form, like)


def class_column(indices: np.ndarray, form: LabelFormat) -> np.ndarray:
    """Each index's name or, if it has none, its number."""
    table = np.empty(256, object)
    table[form.indices[:-1]] = [form.legend.names.get(number, number) for number in form.numbers]
    return table[indices.astype(int)]


def _check_outlines(objects: measure.Objects) -> None:
    lengths = np.zeros(len(objects.table["object"]) + 1, np.int64)
    for window in tiles(objects.numbers.shape):
        rimmed = with_rim(objects.numbers, window)
        own = shifted(rimmed, (0, 0))
        for step in steps(ndim=2, connectivity=1):
            np.add.at(lengths, own[own != shifted(rimmed, step)], 1)
    for subject, length, limit in [
        ("The outlines are", lengths[1:].sum(), MAX_OUTLINE),
        ("One object's outline is", lengths[1:].max(initial=0), MAX_OWN_OUTLINE),
    ]:
        if length > limit:
            raise ValueError(
                f"{subject} {length:,} pixels long, and the limit for polygons is {limit:,}. Raise "
                f"{setting('min_size')}, or leave the background out with {setting('classes')}."
            )


@contextmanager
def _for_gdal(numbers: Any, folder: Path) -> Iterator[tuple[Any, Any]]:
    """A map and its mask. GDAL traces line by line, so a large one can stay on the disk."""
    import rasterio

    if isinstance(numbers, np.ndarray):
        yield numbers, numbers > 0
        return
    height, width = numbers.shape
    form = {"height": height, "width": width, "count": 1, "tiled": True, "compress": "zstd"}
    form |= {"zstd_level": 1, "bigtiff": "yes"}
    with (
        TemporaryDirectory(dir=folder) as scratch,
        rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES),
        rasterio.open(Path(scratch, "numbers.tif"), "w+", dtype="int32", **form) as values,
        rasterio.open(Path(scratch, "mask.tif"), "w+", dtype="uint8", **form) as mask,
    ):
        for window in tiles(numbers.shape):
            part, place = numbers[window], rasterio.windows.Window.from_slices(*window)
            values.write(part, 1, window=place)
            mask.write((part > 0).view(np.uint8), 1, window=place)
        yield rasterio.band(values, 1), rasterio.band(mask, 1)


def _trace(objects: measure.Objects, folder: Path) -> list[list[Rings]]:
    """Each object's polygons, in pixels. Parts that meet at a corner are apart, to be valid."""
    from rasterio import errors, features

    _check_outlines(objects)
    parts: list[list[Rings]] = [[] for _ in objects.table["object"]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", errors.NotGeoreferencedWarning)
        with _for_gdal(objects.numbers, folder) as (numbers, mask):
            for polygon, number in features.shapes(numbers, mask, connectivity=4):
                rings = [np.array(ring, np.int32) for ring in polygon["coordinates"]]
                parts[int(number) - 1].append(rings)
    return parts


def put_polygons(path: Path, objects: measure.Objects, form: LabelFormat, like: Image) -> None:
    write = _write_geopackage if path.suffix.lower() == ".gpkg" else _write_geojson
    write(path, _trace(objects, path.absolute().parent), objects.table, form, like)


def _as_wkb(parts: list[list[Rings]], like: Image) -> np.ndarray:
    import shapely

    polygons = [polygon for part in parts for polygon in part]
    rings = [ring for polygon in polygons for ring in polygon]
    points = placed(np.concatenate([np.empty((0, 2)), *rings]), like)
    offsets = [np.cumsum([0, *map(len, items)]) for items in (rings, polygons, parts)]
    kind = shapely.GeometryType.MULTIPOLYGON
    return shapely.to_wkb(shapely.from_ragged_array(kind, points, offsets))


def _write_geopackage(
    path: Path, parts: list[list[Rings]], table: Any, form: LabelFormat, like: Image
) -> None:
    classes = class_column(table["class"], form)
    classes = classes.astype(str).astype(object) if form.legend.names else classes.astype(np.int64)
    table = table | {"class": classes}
    put_layer(path, LAYER, "MultiPolygon", lambda rows: _as_wkb(parts[rows], like), table, like)


def _write_geojson(
    path: Path, parts: list[list[Rings]], table: Any, form: LabelFormat, like: Image
) -> None:
    kinds = {
        index: {"name": title, "color": list(color)}
        for index, title, color in zip(
            form.indices.tolist(), form.titles, form.colors.values(), strict=False
        )
    }
    rows = zip(*(table[key].tolist() for key in ("class", "object", "area", "unit")), strict=True)
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for polygons, (index, number, area, unit) in zip(parts, rows, strict=True):
            properties = {"class": kinds[index]["name"], "object": number, "area": area}
            properties |= {"unit": unit}
            if not like.transform:
                properties |= {"objectType": "annotation", "classification": kinds[index]}
                properties |= {"measurements": {"Object": number, f"Area {unit}": area}}
            geometry = _geometry(polygons, like)
            feature = {"type": "Feature", "geometry": geometry, "properties": properties}
            file.write("," * (number > 1) + "\n" + json.dumps(feature, separators=(",", ":")))
        file.write("\n]}\n")


def _geometry(polygons: list[Rings], like: Image) -> dict[str, Any]:
    points = [[coordinates(ring, like) for ring in polygon] for polygon in polygons]
    if len(points) == 1:
        return in_degrees({"type": "Polygon", "coordinates": points[0]}, like)
    return in_degrees({"type": "MultiPolygon", "coordinates": points}, like)
