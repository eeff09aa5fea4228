"""Reading the features in GeoJSON, a GeoPackage, a shapefile or ImageJ's ROIs, zipped or not."""

import gzip
import json
import unicodedata
import warnings
import zipfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pyogrio
import shapely

from .._colors import Color
from .._validation.wording import setting
from ._kinds import suffix_of
from ._paths import companions_of_shapes, version
from ._raster import Refused, reading

MAX_JSON_BYTES = 2**26
MAX_BYTES = 2**28
MAX_FEATURES = 1_000_000
_STARTS = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}
_SHP_LENGTH = slice(24, 28)  # where a shapefile states its length, in words of two bytes
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff"))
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
    by_imagej: bool  # and so is in pixels too
    planes: np.ndarray | None  # each shape's frame and slice, if the file names them
    n_blank: int  # features that have a class and no geometry, and are left out


class _Table(NamedTuple):
    wkb: np.ndarray
    fields: list[str]
    column: Callable[[str], Any]
    crs: str | None
    assumed: bool = False
    planes: list[Any] | None = None
    blank: Any = True  # for each feature, whether it may lack a geometry without being damaged
    by_imagej: bool = False


def read_layers(path: Path, class_field: str | None) -> list[Layer]:
    """The layers that have the field, or all of them if it is None."""
    with reading(path, "shapes"):
        versions = tuple(map(version, [path, *companions_of_shapes(path)]))
    layers = _read_layers(path, class_field, versions)
    if n_blank := sum(layer.n_blank for layer in layers):
        message = f"{n_blank} feature(s) in {path} have no geometry, and are left out."
        warnings.warn(message, stacklevel=2)
    return layers


@lru_cache(maxsize=1)  # one file may label a great many images
def _read_layers(path: Path, class_field: str | None, _versions: Any) -> list[Layer]:
    with reading(path, "shapes"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # GDAL's remarks precede an error of ours
        tables = [table for table in _read_tables(path) if len(table.wkb)]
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


def _read_tables(path: Path) -> list[_Table]:
    suffix = suffix_of(path)
    _check_size(path.stat().st_size, MAX_JSON_BYTES if "json" in suffix else MAX_BYTES)
    if suffix in _STARTS:
        return _read_binary(path, _STARTS[suffix])
    if suffix == ".zip":
        return _read_archive(path)
    if suffix == ".roi":
        return [_read_rois([path.read_bytes()])]
    with gzip.open(path) if suffix.endswith(".gz") else path.open("rb") as file:
        text = file.read(MAX_JSON_BYTES + 1)
    _check_size(len(text), MAX_JSON_BYTES)
    return [_read_geojson(text)]


def _read_archive(path: Path) -> list[_Table]:
    with zipfile.ZipFile(path) as archive, TemporaryDirectory() as folder:
        # macOS adds a file that begins with a dot for each of the others.
        members = [x for x in archive.infolist() if not Path(x.filename).name.startswith(".")]
        _check_size(sum(member.file_size for member in members), MAX_BYTES)
        if rois := [x for x in members if x.filename.lower().endswith(".roi")]:
            return [_read_rois(list(map(archive.read, rois)))]
        files = [Path(archive.extract(member, folder)) for member in members]
        shapes = [file for file in files if suffix_of(file) in (".geojson", ".json", *_STARTS)]
        return [table for file in shapes for table in _read_tables(file)]


def _read_rois(contents: list[bytes]) -> _Table:
    from ._rois import read_rois  # roifile is of another extra

    _check_count(len(contents))
    rois = read_rois(contents)
    wkb = shapely.to_wkb([shape for shape, _, _ in rois])
    rows, planes = [row for _, row, _ in rois], [plane for _, _, plane in rois]
    named = planes if all(planes) else None
    return _Table(wkb, *_by_column(rows), crs=None, planes=named, by_imagej=True)


def _by_column(rows: list[dict[str, Any]]) -> tuple[list[str], Callable[[str], Any]]:
    fields = sorted({field for row in rows for field in row})
    return fields, lambda field: [row.get(field) for row in rows]


def _check_size(n_bytes: int, limit: int) -> None:
    if n_bytes > limit:
        raise Refused(f"has too many bytes: the limit is {limit:,}. {_TRIM}")


def _check_count(n_features: int) -> None:
    if n_features > MAX_FEATURES:
        raise Refused(f"has {n_features:,} shapes, past the limit of {MAX_FEATURES:,}. {_TRIM}")


def _read_binary(path: Path, start: bytes) -> list[_Table]:
    # GDAL goes by content, and some formats would send it to other files or hosts.
    with path.open("rb") as file:
        header = file.read(_SHP_LENGTH.stop)
    if not header.startswith(start):
        raise ValueError(f"it does not begin as a {path.suffix} file does")
    # What is cut off a shapefile reads as features with no geometry.
    stated = 2 * int.from_bytes(header[_SHP_LENGTH]) if start == _STARTS[".shp"] else 0
    is_whole = path.stat().st_size >= stated
    path, tables = path.absolute(), []
    names = [name for name, kind in pyogrio.list_layers(path) if kind is not None]
    infos = [pyogrio.read_info(path, layer=name, force_feature_count=True) for name in names]
    _check_count(sum(info["features"] for info in infos))
    for name in names:
        options = {"layer": name, "force_2d": True, "datetime_as_string": True}
        meta, _, wkb, data = pyogrio.raw.read(path, **options)
        columns = dict(zip(meta["fields"], data, strict=True))
        tables.append(_Table(wkb, list(columns), columns.__getitem__, meta["crs"], blank=is_whole))
    return tables


def _read_geojson(text: bytes) -> _Table:
    # GDAL gets the geometries alone. It would take some names for dates, and would not read the
    # bare list of features that QuPath can save.
    content = json.loads(text)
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
    planes = [_plane(feature["geometry"]) for feature in bare]
    blank = np.array([feature["geometry"] is None for feature in bare], bool)
    return _Table(wkb, *_by_column(rows), meta["crs"], not crs, planes, blank)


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
    lacking = shapely.is_missing(shapes) & np.array(classes, bool)
    blank = lacking & table.blank & ~table.wkb.astype(bool)
    if broken := np.flatnonzero(lacking & ~blank).tolist():
        raise Refused(
            f"is damaged or incomplete: feature {broken[0] + 1} of {n_features} has no valid "
            "geometry. Repair or delete it."
        )
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise ValueError("some of its coordinates are not finite")
    colors = {name: color for name, color in kinds if name and color}
    for_qupath = table.assumed and (by_qupath or _has_qupaths_types(table))
    planes = np.array(table.planes) if table.planes and (for_qupath or table.by_imagej) else None
    return Layer(
        shapes,
        classes,
        colors,
        crs=table.crs,
        assumed=table.assumed,
        for_qupath=for_qupath,
        by_imagej=table.by_imagej,
        planes=planes,
        n_blank=int(blank.sum()),
    )


def _has_qupaths_types(table: _Table) -> bool:
    """A field of a GIS may have the same name, so its values must be QuPath's too."""
    values = [x for key in _QUPATH_KEYS if key in table.fields for x in table.column(key) if x]
    return bool(values) and all(str(value).lower() in _QUPATH_TYPES for value in values)


def _text(value: Any) -> str | None:
    if value is None or value != value:
        return None
    # Pasted names have spaces that do not break, several in a row, or ones of no width.
    words = unicodedata.normalize("NFC", str(value)).translate(_INVISIBLE).split()
    return " ".join(words) or None


def _classification(kind: Any) -> tuple[str | None, Color | None]:
    """The name and colour of a class of QuPath's."""
    if not isinstance(kind, dict):
        return None, None
    name, color = _text(kind.get("name", ": ".join(kind.get("names", [])))), kind.get("color")
    if "colorRGB" in kind:  # before version 0.4
        color = (kind["colorRGB"] & 0xFFFFFF).to_bytes(3)
    if not isinstance(color, list | bytes):
        return name, None
    red, green, blue = bytes(map(round, color[:3]))
    return name, (red, green, blue)
