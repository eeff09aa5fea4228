"""Reading the features of a GeoJSON file, a GeoPackage or a shapefile."""

import json
import unicodedata
import warnings
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyogrio
import shapely

from .._colors import Color
from .._validation.wording import setting
from ._folders import version
from ._raster import Refused, reading

MAX_JSON_BYTES = 2**26
MAX_BYTES = 2**28
MAX_FEATURES = 1_000_000
_STARTS = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}
_TRIM = "Keep only the shapes that label the image."
_QUPATH_KEYS = ("objectType", "object_type")
_QUPATH_TYPES = {"annotation", "detection", "cell", "tile", "tmacore", "tma_core", "root"}


class Layer(NamedTuple):
    shapes: np.ndarray  # of shapely geometries
    classes: list[str | None]
    colors: dict[str, Color]
    crs: str | None
    assumed: bool  # the CRS is only the default of GeoJSON
    for_qupath: bool  # QuPath wrote it, or it was written for QuPath, and so is in pixels
    planes: np.ndarray  # each shape's frame and slice in QuPath, or zeros


class _Table(NamedTuple):
    wkb: np.ndarray
    fields: list[str]
    column: Callable[[str], Any]
    crs: str | None
    assumed: bool = False
    planes: list[tuple[int, int]] | None = None


def read_layers(path: Path, class_field: str | None) -> list[Layer]:
    """The layers that have the field, or all of them if it is None."""
    with reading(path, "shapes"):
        # An edit may reach only a shapefile's table or CRS, or a GeoPackage's journal.
        parts = [path.with_suffix(end) for end in (".dbf", ".prj", ".DBF", ".PRJ", ".gpkg-wal")]
        versions = (version(path), *(version(part) for part in parts if part.exists()))
    return _read_layers(path, class_field, versions)


@lru_cache(maxsize=1)  # one file may label a great many images
def _read_layers(path: Path, class_field: str | None, _versions: Any) -> list[Layer]:
    start = _STARTS.get(path.suffix.lower())
    with reading(path, "shapes"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # GDAL's remarks precede an error of ours
        size, limit = path.stat().st_size, MAX_BYTES if start else MAX_JSON_BYTES
        if size > limit:
            raise Refused(f"has {size:,} bytes, and the limit is {limit:,}. {_TRIM}")
        tables = _read_binary(path, start) if start else [_read_geojson(path)]
        tables = [table for table in tables if len(table.wkb)]
        if not tables:
            raise Refused("holds no shapes.")
        layers = [layer for table in tables if (layer := _as_layer(table, class_field))]
        if not layers:
            fields = sorted({field for table in tables for field in table.fields})
            raise Refused(
                f"has no shapes with a field {class_field!r}. Its fields are {fields}: name the "
                f"one that holds the class with {setting('class_field')}. In QuPath, give each "
                "annotation a class."
            )
    return layers


def _check_count(n_features: int) -> None:
    if n_features > MAX_FEATURES:
        raise Refused(f"has {n_features:,} shapes, past the limit of {MAX_FEATURES:,}. {_TRIM}")


def _read_binary(path: Path, start: bytes) -> list[_Table]:
    # GDAL goes by content, and some formats would send it to other files or hosts.
    with path.open("rb") as file:
        if file.read(len(start)) != start:
            raise ValueError(f"it does not begin as a {path.suffix} file does")
    path, tables = path.absolute(), []
    names = [name for name, kind in pyogrio.list_layers(path) if kind is not None]
    infos = [pyogrio.read_info(path, layer=name, force_feature_count=True) for name in names]
    _check_count(sum(info["features"] for info in infos))
    for name in names:
        options = {"layer": name, "force_2d": True, "datetime_as_string": True}
        meta, _, wkb, data = pyogrio.raw.read(path, **options)
        columns = dict(zip(meta["fields"], data, strict=True))
        tables.append(_Table(wkb, list(columns), columns.__getitem__, meta["crs"]))
    return tables


def _read_geojson(path: Path) -> _Table:
    # GDAL gets the geometries alone. It would take some names for dates, and would not read the
    # bare list of features that QuPath can save.
    content = json.loads(path.read_bytes())
    top = content if isinstance(content, dict) else {"features": content}
    features = top.get("features", [top])
    if not (
        isinstance(features, list) and all(isinstance(x, dict) and "type" in x for x in features)
    ):
        raise ValueError("it is JSON, but not GeoJSON")
    _check_count(len(features))
    bare = [
        {"type": "Feature", "geometry": x.get("geometry") if x["type"] == "Feature" else x}
        for x in features
    ]
    collection = {"type": "FeatureCollection", "features": bare}
    if crs := top.get("crs"):
        if str(crs.get("type")).lower() not in ("name", "epsg"):
            raise Refused("gives its CRS by a link. Name it instead, or save a GeoPackage.")
        collection["crs"] = crs
    meta, _, wkb, _ = pyogrio.raw.read(json.dumps(collection).encode(), force_2d=True)
    if len(wkb) != len(features):
        raise ValueError("some of its features are not valid")
    rows = [feature.get("properties") or {} for feature in features]
    fields = sorted({field for row in rows for field in row})

    def column(field: str) -> list[Any]:
        return [row.get(field) for row in rows]

    planes = [_plane(feature["geometry"]) for feature in bare]
    return _Table(wkb, fields, column, meta["crs"], assumed=not crs, planes=planes)


def _plane(geometry: Any) -> tuple[int, int]:
    """QuPath gives a shape's frame and slice inside its geometry, unless both are the first."""
    plane = geometry.get("plane") if isinstance(geometry, dict) else None
    return (int(plane.get("t", 0)), int(plane.get("z", 0))) if isinstance(plane, dict) else (0, 0)


def _as_layer(table: _Table, class_field: str | None) -> Layer | None:
    columns, n_features = table.fields, len(table.wkb)
    fields = {field.strip().casefold(): field for field in columns}
    field = class_field if class_field in columns else fields.get(str(class_field).casefold())
    kinds = (
        list(map(_classification, table.column("classification")))
        if "classification" in columns
        else []
    )
    by_qupath = any(name for name, _ in kinds)
    if class_field is None:
        classes: list[Any] = ["region"] * n_features
    elif by_qupath and class_field in ("class", "classification"):
        classes = [name for name, _ in kinds]
    elif field:
        classes = list(map(_text, table.column(field)))
    else:
        return None
    shapes = shapely.from_wkb(table.wkb, on_invalid="fix")
    if broken := [i for i in np.flatnonzero(shapely.is_missing(shapes)) if classes[i]]:
        raise Refused(
            f"is damaged or incomplete: feature {broken[0] + 1} of {n_features} has no valid "
            "geometry. Repair or delete it."
        )
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise ValueError("some of its coordinates are not finite")
    colors = {name: color for name, color in kinds if name and color}
    for_qupath = table.assumed and (by_qupath or _has_qupaths_types(table))
    planes = np.array(table.planes or [(0, 0)] * n_features)
    return Layer(shapes, classes, colors, table.crs, table.assumed, for_qupath, planes)


def _has_qupaths_types(table: _Table) -> bool:
    """A field of a GIS may have the same name, so its values must be QuPath's too."""
    values = [x for key in _QUPATH_KEYS if key in table.fields for x in table.column(key) if x]
    return bool(values) and all(str(value).lower() in _QUPATH_TYPES for value in values)


def _text(value: Any) -> str | None:
    if value is None or value != value:
        return None
    return unicodedata.normalize("NFC", str(value)).strip() or None


def _classification(kind: Any) -> tuple[str | None, Color | None]:
    """The name and colour of a class of QuPath's."""
    if not isinstance(kind, dict):
        return None, None
    name, color = _text(kind.get("name", ": ".join(kind.get("names", [])))), kind.get("color")
    if "colorRGB" in kind:  # before version 0.4
        color = (kind["colorRGB"] & 0xFFFFFF).to_bytes(3)
    if not isinstance(color, list | bytes):
        return name, None
    red, green, blue = bytes(color[:3])
    return name, (red, green, blue)
