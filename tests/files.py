"""Writing test files as other programs do, and reading tables."""

import csv
import json
from pathlib import Path

import numpy as np
import rasterio
import tifffile
import zarr
from PIL import Image

UTM = "EPSG:32633"
GRID = rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)


def save(path, array):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)


def geotiff(path, array, crs=UTM, transform=GRID, attributes=None, **options):
    bands = np.moveaxis(np.atleast_3d(array), 2, 0)
    size = dict(zip(["count", "height", "width"], bands.shape, strict=True))
    options = {"driver": "GTiff", "crs": crs, "transform": transform, **size, **options}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", dtype=bands.dtype, **options) as file:
        file.write(bands)
        for name, value in (attributes or {}).items():
            setattr(file, name, value)


def fiji(path, array, micrometres=0.5, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    resolution = 1 / micrometres, 1 / micrometres
    metadata = {"unit": "micron"}
    tifffile.imwrite(path, array, imagej=True, resolution=resolution, metadata=metadata, **options)


def fiji_stack(path, array, axes="ZYX", micrometres=0.5, **metadata):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    metadata |= {"axes": axes, "unit": "micron"}
    resolution = 1 / micrometres, 1 / micrometres
    tifffile.imwrite(path, array, imagej=True, resolution=resolution, metadata=metadata)


def ome_zarr(path, array, axes, scale, zarr_format=3):
    """With a second level that is halved along every axis of space."""
    group, datasets = zarr.create_group(path, zarr_format=zarr_format), []
    kinds = {"t": {"type": "time"}, "c": {"type": "channel"}}
    named = [{"name": x, **kinds.get(x, {"type": "space", "unit": "micrometer"})} for x in axes]
    for level in (0, 1):
        steps = [1 if axis in kinds else level + 1 for axis in axes]
        group.create_array(str(level), data=array[tuple(slice(None, None, n) for n in steps)])
        scaling = {"type": "scale", "scale": np.multiply(scale, steps).tolist()}
        datasets.append({"path": str(level), "coordinateTransformations": [scaling]})
    pyramid = {"multiscales": [{"axes": named, "datasets": datasets}]}
    group.attrs.update({"ome": pyramid} if zarr_format == 3 else pyramid)


def ome_tiff(path, array, names=None, micrometres=None, **options):
    metadata = {"axes": "CYX"} | ({"Channel": {"Name": names}} if names else {})
    if micrometres:
        metadata |= {"PhysicalSizeX": micrometres, "PhysicalSizeY": micrometres}
    planes = np.moveaxis(np.atleast_3d(array), 2, 0)
    tifffile.imwrite(path, planes, ome=True, photometric="minisblack", metadata=metadata, **options)


def box(left, top, right, bottom):
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    return {"type": "Polygon", "coordinates": [ring]}


def features(pairs):
    return [{"type": "Feature", "geometry": shape, "properties": fields} for shape, fields in pairs]


def geojson(path, pairs, **members):
    content = {"type": "FeatureCollection", "features": features(pairs), **members}
    Path(path).write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")


def read_table(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
