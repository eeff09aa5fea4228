"""Writing the objects of a label map as polygons, for a GIS or for QuPath."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from .. import measure
from .._validation.wording import setting
from ..measure._ground import to_map
from ._image import Image, check_flat, is_placed
from ._legend import LabelFormat, Legend
from ._reading import File
from ._writers import drafted, to_indices

MAX_OUTLINE = 2**24  # sides of pixels
LAYER = "regions"
Rings = list[np.ndarray]


def write_polygons(
    path: File,
    labels: Any,
    like: Any = None,
    *,
    model: Any = None,
    legend: Legend | None = None,
    min_size: int = 1,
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
    min_size, unit
        As in `measure.object_table`.
    """
    indices, form, like = to_indices(labels, like, model, legend)
    check_flat(like, "Polygons")
    with drafted(path, (".gpkg", ".geojson"), like, overwrite) as draft:
        put_polygons(draft, find_objects(indices, form, like, min_size, unit), form, like)


def find_objects(
    indices: Any, form: LabelFormat, like: Image, min_size: int, unit: str | None
) -> measure.Objects:
    """The objects of palette indices. Their ``class`` is an index too."""
    masked = np.ma.masked_equal(indices[()], form.missing_index, copy=False)
    return measure.find_objects(masked, like, min_size=min_size, unit=unit)


def class_column(indices: np.ndarray, form: LabelFormat) -> np.ndarray:
    """Each index's name or, if it has none, its number."""
    table = np.empty(256, object)
    table[form.indices[:-1]] = [form.legend.names.get(number, number) for number in form.numbers]
    return table[indices.astype(int)]


def _trace(objects: measure.Objects) -> list[list[Rings]]:
    """Each object's polygons, in pixels. Parts that meet at a corner are apart, to be valid."""
    from rasterio import errors, features

    numbers = objects.numbers
    length = np.count_nonzero(numbers[1:] != numbers[:-1])
    length += np.count_nonzero(numbers[:, 1:] != numbers[:, :-1])
    if length > MAX_OUTLINE:
        raise ValueError(
            f"The outlines are {length:,} pixels long, and the limit for polygons is "
            f"{MAX_OUTLINE:,}. Raise {setting('min_size')}, or cut the image into parts."
        )
    parts: list[list[Rings]] = [[] for _ in objects.table["object"]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", errors.NotGeoreferencedWarning)
        for polygon, number in features.shapes(numbers, numbers > 0, connectivity=4):
            parts[int(number) - 1].append([np.array(x, np.int32) for x in polygon["coordinates"]])
    return parts


def put_polygons(path: Path, objects: measure.Objects, form: LabelFormat, like: Image) -> None:
    write = _write_geopackage if path.suffix.lower() == ".gpkg" else _write_geojson
    write(path, _trace(objects), objects.table, form, like)


def _write_geopackage(
    path: Path, parts: list[list[Rings]], table: Any, form: LabelFormat, like: Image
) -> None:
    import pyogrio
    import shapely

    polygons = [polygon for part in parts for polygon in part]
    rings = [ring for polygon in polygons for ring in polygon]
    columns, rows = np.concatenate([np.empty((0, 2)), *rings]).T
    if is_placed(like) and not like.transform:
        raise ValueError(
            f"{like.path} has only control points, so a GeoPackage would not lie on it. Warp the "
            "image to a map first, or write a .geojson in pixels."
        )
    # A GIS draws an image that has no place below the x axis.
    points = to_map(like.transform, rows, columns) if like.transform else (columns, -rows)
    offsets = [np.cumsum([0, *map(len, items)]) for items in (rings, polygons, parts)]
    kind = shapely.GeometryType.MULTIPOLYGON
    shapes = shapely.from_ragged_array(kind, np.stack(points, axis=1), offsets)
    classes = class_column(table["class"], form)
    classes = classes.astype(str).astype(object) if form.legend.names else classes.astype(np.int64)
    table = table | {"class": classes, "unit": table["unit"].astype(object)}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write(
                path.absolute(),
                shapely.to_wkb(shapes),
                list(table.values()),
                list(table),
                layer=LAYER,
                driver="GPKG",
                geometry_type="MultiPolygon",
                crs=like.crs.to_wkt(version="WKT2_2019") if like.crs else None,
                dataset_options={"VERSION": "1.3"},  # older GIS programs warn of 1.4
            )
        # The last of it is written on closing, where a full disk raises nothing.
        written = pyogrio.read_info(path.absolute(), force_feature_count=True)["features"]
    except RuntimeError as error:
        raise OSError(f"{path.name} could not be written ({error}).") from error
    if written != len(shapes):
        raise OSError(f"{path.name} could not be written whole. Is the disk full?")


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
    """In longitude and latitude, as GeoJSON's standard asks, if the image says where it is."""
    from rasterio import warp

    def placed(ring: np.ndarray) -> list[Any]:
        if not like.transform:
            return ring.tolist()
        return np.stack(to_map(like.transform, ring[:, 1], ring[:, 0]), axis=1).tolist()

    points = [list(map(placed, polygon)) for polygon in polygons]
    geometry = {"type": "MultiPolygon", "coordinates": points}
    if len(points) == 1:
        geometry = {"type": "Polygon", "coordinates": points[0]}
    if not (like.transform and like.crs):
        return geometry
    if not (like.crs.is_geographic or like.crs.is_projected):
        raise ValueError("The image's CRS cannot be given in degrees. Write a .gpkg instead.")
    return warp.transform_geom(like.crs, "OGC:CRS84", geometry)
