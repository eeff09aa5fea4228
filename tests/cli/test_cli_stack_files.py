"""Stacks keep their axes and voxel size, from their files to the results'."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image, ImageSequence

from hmtseg_sklearn import io
from hmtseg_sklearn.io import _raster
from tests.files import box, fiji_stack, geojson, geotiff, ome_zarr, save

pytestmark = pytest.mark.usefixtures("hmtseg")
ALL = np.random.default_rng(0).integers(1, 256, (2, 5, 20, 36, 3), np.uint8)  # TZYXC
VOLUME = ALL[0, ..., 0]
LABELS = VOLUME % 3 + 1


def stored(axes):
    """The part of `ALL` that has these axes, in their order."""
    own = [axis for axis in "TZYXC" if axis in axes]
    part = ALL[tuple(slice(None) if axis in axes else 0 for axis in "TZYXC")]
    return part.transpose([own.index(axis) for axis in axes])


def pages(path):
    with Image.open(path) as file:
        return np.array([np.array(page) for page in ImageSequence.Iterator(file)])


def by_pillow(path, planes, **options):
    first, *rest = map(Image.fromarray, planes)
    first.save(path, save_all=True, append_images=rest, **options)


def page_by_page(path, planes):
    for plane in planes:
        tifffile.imwrite(path, plane, append=True)


@pytest.mark.parametrize(
    ("kind", "axes"),
    [("Fiji", axes) for axes in ("ZYX", "TYX", "ZCYX", "TZCYX", "ZYXC")]
    + [("OME", axes) for axes in ("ZYX", "CZYX", "ZTCYX")]
    + [("Zarr", axes) for axes in ("ZYX", "TCYX", "TCZYX")],
)
def test_a_stack_is_read_with_its_axes_and_voxel_size(kind, axes):
    path = "a.zarr" if kind == "Zarr" else "a.tif"
    if kind == "Fiji":
        fiji_stack(path, stored(axes), axes.replace("XC", "XS"), spacing=2)
    elif kind == "OME":
        sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2000}
        metadata = {"axes": axes, "PhysicalSizeZUnit": "nm", **sizes}
        options = {"ome": True, "photometric": "minisblack", "compression": "zlib"}
        tifffile.imwrite(path, stored(axes), metadata=metadata, **options)
    else:
        scale = [{"Z": 2, "Y": 0.5, "X": 0.5}.get(axis, 1) for axis in axes]
        ome_zarr(path, stored(axes), axes.lower(), scale)
    image = io.read_image(path)
    assert image.axes == "".join(axis for axis in "TZYXC" if axis in axes)
    assert_array_equal(image.pixels, stored(image.axes))
    assert image.pixel_size == pytest.approx((5e-7, 5e-7))
    assert image.slice_step == (pytest.approx(2e-6) if "Z" in axes else None)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.tif", tifffile.imwrite),
        ("a.tif", by_pillow),
        ("a.tif", page_by_page),
        ("a.zarr", lambda path, array: zarr.create_array(path, data=array)),
    ],
)
def test_a_file_that_does_not_say_needs_its_axes(name, write):
    write(name, VOLUME)
    with pytest.raises(ValueError, match="axes='ZYX' for a volume, or axes='TYX'"):
        io.read_image(name)
    for axes in ("ZYX", "TYX"):
        image = io.read_image(name, axes=axes.lower())
        assert (image.axes, image.slice_step) == (axes, None)
        assert_array_equal(image.pixels, VOLUME)
    assert_array_equal(io.read_image(name, axes="CYX").pixels, np.moveaxis(VOLUME, 0, 2))
    for axes, message in [("TZYX", "does not fit"), ("ZZYX", "each axis once"), (3, "axis once")]:
        with pytest.raises(ValueError, match=message):
            io.read_image(name, axes=axes)


def test_given_axes_overrule_a_file_and_leave_plain_images_alone():
    fiji_stack("a.tif", VOLUME, spacing=2)
    by_pillow("rgb.tif", stored("ZYXC"))
    save("plain.tif", stored("YXC"))
    series, colours, plain = io.read_images(["a.tif", "rgb.tif", "plain.tif"], axes="TYX")
    assert (series.axes, series.slice_step, colours.axes, plain.axes) == ("TYX", None, "TYXC", None)
    assert_array_equal(colours.pixels, stored("ZYXC"))
    assert_array_equal(plain.pixels, stored("YXC"))
    assert io.read_image("a.tif", slice_step=3e-6).slice_step == 3e-6


def test_fiji_leaves_out_a_spacing_of_one():
    fiji_stack("a.tif", VOLUME)
    assert io.read_image("a.tif").slice_step == 1e-6
    io.write_labels("b.tif", LABELS, io.Image(VOLUME, pixel_size=1e-6, axes="ZYX"))
    assert io.read_image("b.tif").slice_step is None


def as_fiji_past_4_gib(path, planes):
    tifffile.imwrite(path, planes, imagej=True, truncate=True, metadata={"axes": "TYX"})


def compressed(path, planes):
    by_pillow(path, planes, compression="tiff_lzw")


@pytest.mark.parametrize("share", [0.3, 0.55, 0.8])
@pytest.mark.parametrize(
    "write", [fiji_stack, as_fiji_past_4_gib, by_pillow, compressed, page_by_page, tifffile.imwrite]
)
def test_a_stack_that_is_cut_short_is_refused(write, share):
    planes = np.tile(VOLUME, (3, 2, 2))
    write("a.tif", planes)
    assert_array_equal(io.read_image("a.tif", axes="TYX").pixels, planes)
    content = Path("a.tif").read_bytes()
    Path("a.tif").write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match=r"a\.tif cannot be read"):
        io.read_image("a.tif", axes="TYX")


def test_a_slice_that_kept_its_stacks_header_is_an_image():
    fiji_stack("a.tif", VOLUME)
    Image.fromarray(VOLUME[2]).save("b.tif", description=Image.open("a.tif").tag_v2[270])
    assert_array_equal(io.read_image("b.tif").pixels, VOLUME[2])


def test_stacks_past_the_limit_or_on_a_map_are_refused(monkeypatch):
    geotiff("map.tif", stored("YXC"), interleave="band", photometric="minisblack")
    with pytest.raises(ValueError, match="georeferencing"):
        io.read_image("map.tif", axes="TYX")
    fiji_stack("a.tif", VOLUME)
    monkeypatch.setattr(_raster, "MAX_PIXELS", VOLUME.size - 1)
    with pytest.raises(ValueError, match=r"limit.*Zarr"):
        io.read_image("a.tif")


def test_parts_of_a_stack_keep_what_is_known_of_them():
    image = io.Image(ALL, "abc", 1e-6, axes="TZYXC", slice_step=2e-6)
    for key, axes, step in [
        (np.s_[1], "ZYXC", 2e-6),
        (np.s_[:, 3], "TYXC", None),
        (np.s_[0, ::2, 4:, :, 1], "ZYX", 4e-6),
        (np.s_[..., :2], "TZYXC", 2e-6),
    ]:
        assert (image[key].axes, image[key].slice_step) == (axes, step)
        assert_array_equal(image[key].pixels, ALL[key])
    assert_array_equal(image[0, :, 3], ALL[0, :, 3])
    assert [frame.grid_shape for frame in image.frames()] == [VOLUME.shape] * 2
    for options in ({"axes": "ZYX"}, {"axes": "TCZYX"}, {"axes": "TZYXC", "slice_step": 0}):
        with pytest.raises(ValueError, match="must"):
            io.Image(ALL, **options)


@pytest.mark.parametrize("axes", ["ZYX", "TYX", "TZYX"])
@pytest.mark.parametrize("name", ["b.tif", "b.ome.tif", "b.zarr"])
@pytest.mark.parametrize("size", [None, (5e-7, 2.5e-7)])
def test_results_are_written_like_their_stack(scene, axes, name, size):
    step = 2e-6 if size and "Z" in axes else None
    image = io.Image(stored(axes), pixel_size=size, axes=axes, slice_step=step)
    labels = np.ma.masked_where(image.pixels < 20, np.array(["a", "=b", "é"])[image.pixels % 3])
    bands = stored(f"{axes}C") / np.float32(255)
    io.write_labels(name, labels, image)
    io.write_probabilities(f"p{name}", bands, image, model=scene.segmenter)
    io.write_novelty(f"n{name}", bands[..., 0], image)
    assert_array_equal(io.read_mask(name, image).filled(""), labels.filled(""))
    for path, expected in [(f"p{name}", bands), (f"n{name}", bands[..., 0])]:
        written = io.read_image(path)
        assert_array_equal(written.pixels, expected)
        assert (written.grid_axes, written.slice_step) == (axes, pytest.approx(step))
        assert written.pixel_size == pytest.approx(size)
    if name != "b.zarr":
        indices = np.where(labels.mask, 255, np.array([1, 0, 2])[image.pixels % 3])
        assert_array_equal(pages(name), indices.reshape(-1, 20, 36))
        description = Image.open(name).tag_v2[270]
        if step and name == "b.tif":
            assert {"slices=5", "spacing=2.0", "unit=um"} <= set(description.splitlines())
        elif step:
            pixels = ElementTree.fromstring(description).find(".//{*}Pixels")
            assert (pixels.get("SizeZ"), pixels.get("PhysicalSizeZ")) == ("5", "2.0")


def test_what_holds_no_stack_is_refused():
    image = io.Image(VOLUME, axes="ZYX")
    geojson("a.geojson", [(box(0, 0, 9, 9), {"class": 1})])
    save("flat.png", LABELS[0])
    for call, message in [
        (lambda: io.write_labels("a.png", LABELS, image), "cannot hold a stack"),
        (lambda: io.write_labels("a.tif", LABELS[0], image), "the image has"),
        (lambda: io.write_polygons("b.geojson", LABELS, image), "single images"),
        (lambda: io.overlay(image, LABELS), "single images"),
        (lambda: io.read_mask("a.geojson", image), "cannot label the stack"),
        (lambda: io.read_mask("flat.png", image), "a page for each slice"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("axes", ["ZYX", "TYX"])
def test_a_mask_takes_the_axes_of_its_image(axes):
    by_pillow("pages.tif", LABELS)
    fiji_stack("slices.tif", LABELS)
    tifffile.imwrite("channels.tif", LABELS, imagej=True)
    by_pillow("colours.tif", np.uint8([[0] * 3, [255, 0, 0], [255, 9, 0], [255, 9, 99]])[LABELS])
    zarr.create_array("napari.zarr", data=LABELS.astype(np.int32))
    for path in Path().iterdir():
        assert_array_equal(io.read_masks([path], [io.Image(VOLUME, axes=axes)]).masks[0], LABELS)
    assert_array_equal(io.read_mask("pages.tif"), LABELS)


def test_a_region_is_the_same_along_the_axes_that_it_lacks():
    fiji_stack("a.tif", stored("TZYX"), "TZYX")
    inside = stored("TZYX") > 99
    save("plane.png", inside[0, 0])
    tifffile.imwrite("volume.tif", inside[0].astype(np.uint8))
    tifffile.imwrite("all.tif", inside.astype(np.uint8))
    geojson("box.geojson", [(box(0, 0, 9, 20), {})])
    for name, expected in [
        ("plane.png", inside[0, 0]),
        ("volume.tif", inside[0]),
        ("all.tif", inside),
        ("box.geojson", np.arange(36) < 9),
    ]:
        missing = io.read_image("a.tif", region=name).pixels.mask
        assert_array_equal(~missing, np.broadcast_to(expected, inside.shape))
