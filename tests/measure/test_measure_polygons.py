"""Polygons follow the rules of objects, and are the same for a map that is held in tiles."""

from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from numpy.testing import assert_array_equal
from scipy import ndimage

from hmtseg_sklearn import io, measure
from hmtseg_sklearn.io import _polygons, _vectors
from hmtseg_sklearn.measure import _tiles

pytestmark = pytest.mark.usefixtures("hmtseg")
NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(50, 70)), 1.2)
LABELS = np.where(NOISE > 0.05, "pore", "matrix")


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson"])
def test_tiled_polygons_equal_whole_ones(monkeypatch, suffix):
    rules = {"classes": ["pore"], "min_size": {"pore": 3}, "connectivity": 2, "fill_holes": True}
    io.write_polygons(f"whole{suffix}", LABELS, **rules)
    monkeypatch.setattr(_tiles, "TILE", {2: (32, 48)})
    monkeypatch.setattr(_tiles, "MAX_IN_MEMORY", 100)
    monkeypatch.setattr(_vectors, "FEATURES_AT_ONCE", 7)
    io.write_polygons(f"tiled{suffix}", LABELS, **rules)
    whole, tiled = (pyogrio.raw.read(name + suffix)[2] for name in ("whole", "tiled"))
    assert_array_equal(tiled, whole)
    shapes = shapely.from_wkb(tiled)
    assert len(shapes) > 14 and shapely.is_valid(shapes).all()
    assert_array_equal(shapely.area(shapes), measure.object_table(LABELS, **rules)["pixels"])
    assert len(list(Path().iterdir())) == 2


def test_a_background_with_too_long_an_outline_is_named(monkeypatch):
    monkeypatch.setattr(_polygons, "MAX_OWN_OUTLINE", 1000)
    with pytest.raises(ValueError, match="leave the background out"):
        io.write_polygons("a.geojson", LABELS)
    io.write_polygons("a.geojson", LABELS, classes="pore")
