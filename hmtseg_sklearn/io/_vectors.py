"""What the files of polygons, lines and points share: places on a map, and GeoPackages."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..measure._ground import to_map
from ._image import Image, is_placed

FEATURES_AT_ONCE = 20_000


def placed(points: np.ndarray, like: Image) -> np.ndarray:
    """The x and y in a GeoPackage of ``(n, 2)`` columns and rows from the upper left corner."""
    columns, rows = points.T
    # A GIS draws an image that has no place below the x axis.
    return np.stack(
        to_map(like.transform, rows, columns) if like.transform else (columns, -rows), 1
    )


def coordinates(points: np.ndarray, like: Image) -> list[Any]:
    """As `placed`, but for GeoJSON, in which QuPath counts rows downward."""
    return (placed(points, like) if like.transform else points).tolist()


def in_degrees(geometry: dict[str, Any], like: Image) -> dict[str, Any]:
    """In longitude and latitude, as GeoJSON's standard asks, if the image says where it is."""
    from rasterio import warp

    if not (like.transform and like.crs):
        return geometry
    if not (like.crs.is_geographic or like.crs.is_projected):
        raise ValueError("The image's CRS cannot be given in degrees. Write a .gpkg instead.")
    return warp.transform_geom(like.crs, "OGC:CRS84", geometry)


def put_layer(
    path: Path, layer: str, kind: str, wkb: Callable[[slice], np.ndarray], table: Any, like: Image
) -> None:
    """`put_features`, on an image's map."""
    if is_placed(like) and not like.transform:
        raise ValueError(
            f"{like.path} has only control points, so a GeoPackage would not lie on it. Warp the "
            "image to a map first, or write a .geojson in pixels."
        )
    put_features(path, layer, kind, wkb, table, like.crs)


def put_features(
    path: Path, layer: str, kind: str, wkb: Callable[[slice], np.ndarray], table: Any, crs: Any
) -> None:
    """Write a GeoPackage with a feature for each row. ``wkb`` gives some rows' geometries."""
    import pyogrio

    columns = [x.astype(object) if x.dtype.kind == "U" else x for x in table.values()]
    n_features = len(columns[0])
    try:
        for start in range(0, max(n_features, 1), FEATURES_AT_ONCE):
            rows = slice(start, start + FEATURES_AT_ONCE)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "'crs' was not provided")
                pyogrio.raw.write(
                    path.absolute(),
                    wkb(rows),
                    [column[rows] for column in columns],
                    list(table),
                    layer=layer,
                    driver="GPKG",
                    geometry_type=kind,
                    crs=crs.to_wkt(version="WKT2_2019") if crs else None,
                    # Older GIS programs warn of version 1.4.
                    dataset_options=None if start else {"VERSION": "1.3"},
                    append=start > 0,
                )
        # The last of it is written on closing, where a full disk raises nothing.
        written = pyogrio.read_info(path.absolute(), force_feature_count=True)["features"]
    except RuntimeError as error:
        raise OSError(f"{path.name} could not be written ({error}).") from error
    if written != n_features:
        raise OSError(f"{path.name} could not be written whole. Is the disk full?")
