"""Files that hold several images, and OME-Zarr as other programs write it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal

from hmtseg_sklearn import io
from tests.files import geotiff, ome_zarr, read_table

pytestmark = pytest.mark.usefixtures("hmtseg")
GREY = np.random.default_rng(0).integers(0, 256, (40, 50), dtype=np.uint8)
SPACE = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]


def test_of_two_kinds_of_page_one_can_be_chosen(hmtseg, refused, scene):
    with tifffile.TiffWriter("a.tif") as file:
        file.write(np.dstack([255 - scene.image] * 3), metadata=None)
        file.write(scene.image.astype(np.uint16), metadata=None)
    line = refused("predict", scene.model, "a.tif", "-o", "out")
    assert "1 (pages of (96, 120), uint16). Choose one with --part 1" in line
    hmtseg("predict", scene.model, "a.tif", "-o", "out", "--part", 1)
    assert_array_equal(io.read_mask("out/a.png"), scene.labels)
    assert io.read_image("a.tif/0").shape == (96, 120, 3)
    with pytest.raises(ValueError, match="no part called 1"):
        io.read_image("out/a.png/1")


def test_each_position_of_an_ome_tiff_is_an_image_with_its_own_size():
    with tifffile.TiffWriter("a.ome.tif") as file:
        for name, side in [("A1", 0.5), ("B2", 0.25)]:
            sizes = {"PhysicalSizeX": side, "PhysicalSizeY": side}
            file.write(GREY, metadata={"Name": name, **sizes})
    images = io.read_images(io.list_images("."))
    assert {x.path.name: x.pixel_size[0] for x in images} == {"A1": 5e-7, "B2": 2.5e-7}


def test_tiffs_of_any_suffix_are_listed():
    names = ["a.tif", "b.svs", "c.ndpi", "d.ome.btf", "e.qptiff", "f.lsm", "g.tf8"]
    tifffile.imwrite("a.tif", GREY)
    for name in [*names[1:], "a.tif.ovr"]:
        shutil.copy("a.tif", name)
    assert io.list_images(".") == list(map(Path, names))


@pytest.mark.parametrize("form", ["{}", "{}_1", "lyr.1"])
def test_a_band_that_is_named_after_its_file_has_no_name(form):
    geotiff("tile1.tif", GREY, attributes={"descriptions": [form.format("tile1")]})
    geotiff("tile2.tif", GREY, attributes={"descriptions": ["VV"]})
    assert [x.channel_names for x in io.read_images(["tile1.tif", "tile2.tif"])] == [None, ("VV",)]


def store(path, pixels, axes, **more):
    group = zarr.create_group(path)
    group.create_array("0", data=pixels)
    scale = {"type": "scale", "scale": [0.5] * pixels.ndim}
    pyramid = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": [scale]}]}
    group.attrs["ome"] = {"version": "0.5", "multiscales": [pyramid], **more}


def test_ome_zarr_axes_go_by_their_types(hmtseg, scene):
    axes = [x | {"name": name} for x, name in zip(SPACE, ["row", "col"], strict=True)]
    store("a.zarr", np.stack([GREY] * 6), [{"name": "ch", "type": "channel"}, *axes])
    image = io.read_image("a.zarr")
    assert (image.shape, image.pixel_size) == ((40, 50, 6), (5e-7, 5e-7))
    store("b.zarr", scene.image[None], [{"name": "ch", "type": "channel"}, *axes])
    hmtseg("predict", scene.model, "b.zarr", "-o", "out")
    assert_array_equal(zarr.open("out/b.zarr/0")[:], scene.labels)


def test_ome_zarr_0_6_is_read_and_its_results_keep_its_levels(hmtseg, scene):
    group, datasets = zarr.create_group("a.zarr"), []
    for level, step in enumerate([1, 2]):
        group.create_array(f"s{level}", data=scene.image[::step, ::step])
        steps = [{"type": "scale", "scale": [0.5 * step] * 2}]
        steps += [{"type": "translation", "translation": [0.25 * level] * 2}]
        sequence = {"type": "sequence", "transformations": steps, "output": {"name": "physical"}}
        datasets.append({"path": f"s{level}", "coordinateTransformations": [sequence]})
    other = {"name": "stage", "axes": [axis | {"unit": "meter"} for axis in SPACE]}
    pyramid = {
        "coordinateSystems": [other, {"name": "physical", "axes": SPACE}],
        "datasets": datasets,
    }
    group.attrs["ome"] = {"version": "0.6", "multiscales": [pyramid]}
    assert [level.shape[:2] for level in io.open_levels("a.zarr")] == [(96, 120), (48, 60)]
    hmtseg("predict", scene.model, "a.zarr", "-o", "out")
    assert_array_equal(io.read_mask("out/a.zarr"), scene.labels)
    assert io.read_image("out/a.zarr").pixel_size == (5e-7, 5e-7)
    assert zarr.open("out/a.zarr/1").shape == (48, 60)


def test_each_field_of_a_plate_is_an_image(hmtseg, scene):
    wells = [{"path": path} for path in ("A/1", "A/2", "B/1")]  # the last was never imaged
    zarr.create_group("plate.zarr", attributes={"ome": {"plate": {"wells": wells}}})
    zarr.create_group("plate.zarr/A")
    for well in "12":
        attributes = {"ome": {"well": {"images": [{"path": "0"}]}}}
        zarr.create_group(f"plate.zarr/A/{well}", attributes=attributes)
        ome_zarr(f"plate.zarr/A/{well}/0", scene.image, "yx", [1, 1])
    fields = [Path(f"plate.zarr/A/{well}/0") for well in "12"]
    assert io.list_images(".") == io.list_images(fields) == fields
    hmtseg("predict", scene.model, "plate.zarr", "-o", "out")
    assert_array_equal(io.read_mask("out/plate_A_2_0.zarr"), scene.labels)
    assert [row["image"] for row in read_table("out/images.csv")] == [x.as_posix() for x in fields]


def test_another_programs_label_image_keeps_its_names_and_colours():
    label = {
        "colors": [{"label-value": 1, "rgba": [255, 0, 0, 255]}],
        "properties": [{"label-value": 1, "class": "tumour"}],
    }
    store("mask.zarr", GREY // 128, SPACE, **{"image-label": label})
    legend = io.read_masks(["mask.zarr"], [io.Image(GREY)]).legend
    assert legend == io.Legend({1: (255, 0, 0)}, {1: "tumour"})


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_ome_zarr_from_ngff_zarr_gives_labels_that_it_reads_back(hmtseg, scene, version):
    ngff = pytest.importorskip("ngff_zarr")
    units = dict.fromkeys("yx", "micrometer")
    image = ngff.to_ngff_image(scene.image, scale={"y": 0.5, "x": 0.25}, axes_units=units)
    ngff.to_ngff_zarr("a.zarr", ngff.to_multiscales(image, [2]), version=version)
    assert io.read_image("a.zarr").pixel_size == (5e-7, 2.5e-7)
    hmtseg("predict", scene.model, "a.zarr", "-o", "out")
    levels = ngff.from_ngff_zarr("out/a.zarr").images
    assert [level.scale for level in levels] == [{"y": 0.5, "x": 0.25}, {"y": 1, "x": 0.5}]
    assert_array_equal(levels[0].data, scene.labels)
