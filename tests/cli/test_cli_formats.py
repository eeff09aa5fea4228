"""Colour spaces, depths and transparency are read as a viewer shows them, or as they are stored."""

import subprocess
import sys
from pathlib import Path

import imagecodecs
import joblib
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngInfo
from scipy import ndimage
from skimage import data

from hmtseg_sklearn import BoundaryRefinementSegmenter, io
from tests.files import geotiff, ome_tiff, read_table

RGB = data.astronaut()[100:164, 200:280]
pytestmark = [
    pytest.mark.usefixtures("hmtseg"),
    pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning"),
]


def pixels(path, **options):
    return io.read_image(path, **options).pixels


def missing(path, **options):
    return np.ma.getmaskarray(np.ma.atleast_3d(pixels(path, **options))).any(axis=2)


@pytest.mark.parametrize("mode", ["P", "L", "RGB", "I;16"])
def test_a_transparent_entry_or_colour_is_missing_or_unlabelled(scene, mode):
    values = scene.truth * np.uint8(60)
    picture = Image.fromarray(values.astype(np.uint16) if mode == "I;16" else values).convert(mode)
    picture.save("a.png", transparency=(120, 120, 120) if mode == "RGB" else 120)
    assert_array_equal(missing("a.png"), values == 120)
    assert_array_equal(io.read_mask("a.png").filled(120), values)
    assert_array_equal(io.read_mask("a.png").mask, values == 120)


def test_a_two_level_picture_with_a_transparent_level(scene):
    Image.fromarray(scene.truth == 1).save("a.png", transparency=1)
    clear = imagecodecs.png_decode(Path("a.png").read_bytes())[:, :, 1] == 0
    assert_array_equal(clear, scene.truth == 1)
    assert_array_equal(missing("a.png"), clear)
    assert_array_equal(io.read_mask("a.png").mask, clear)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_cut_out_with_a_soft_edge(name):
    disc = np.hypot(*np.ogrid[-32:32, -40:40]) < 25
    alpha = (255 * ndimage.uniform_filter(disc.astype(float), 5)).round().astype(np.uint8)
    Image.fromarray(np.dstack([RGB, alpha])).save(name)
    assert_array_equal(pixels(name).data, RGB)
    assert_array_equal(missing(name), alpha == 0)


@pytest.mark.parametrize(
    ("mode", "options"),
    [("YCbCr", {}), ("YCbCr", {"compression": "tiff_lzw"}), ("CMYK", {}), ("LAB", {})],
)
def test_a_tiff_in_another_colour_space_is_rgb(mode, options):
    converted = Image.fromarray(RGB).convert(mode)
    converted.save("a.tif", **options)
    assert_allclose(pixels("a.tif"), np.asarray(converted.convert("RGB"), int), atol=2)


@pytest.mark.parametrize("on_a_map", [False, True])
def test_min_is_white_is_inverted(scene, on_a_map):
    if on_a_map:
        geotiff("a.tif", scene.image, photometric="MINISWHITE")
    else:
        tifffile.imwrite("a.tif", scene.image, photometric="miniswhite")
    assert_array_equal(pixels("a.tif"), Image.open("a.tif"))
    assert_array_equal(pixels("a.tif"), 255 - scene.image)


def test_fijis_inverting_lookup_table_is_not(scene):
    description = "ImageJ=1.54f\n"
    options = {"photometric": "miniswhite", "description": description, "metadata": None}
    tifffile.imwrite("a.tif", scene.image, **options)
    assert_array_equal(pixels("a.tif"), scene.image)


@pytest.mark.parametrize(
    "options", [{"interleave": "band"}, {"interleave": "pixel"}, {"photometric": "YCBCR"}]
)
def test_a_jpeg_geotiff_of_any_interleave(options):
    geotiff("a.tif", RGB, compress="JPEG", jpeg_quality=95, **options)
    assert np.abs(pixels("a.tif") - RGB.astype(int)).mean() < 3


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_tiff_is_turned_as_a_viewer_turns_it(orientation, mode):
    picture = Image.fromarray(RGB)
    picture.convert(mode).save("a.tif", tiffinfo={0x0112: orientation}, compression="tiff_lzw")
    picture.getexif()[0x0112] = orientation
    assert_array_equal(pixels("a.tif"), ImageOps.exif_transpose(picture))


def test_odd_depths_give_the_stored_values(scene):
    deep = np.random.default_rng(0).integers(4096, size=(5, 7, 3)).astype(">u2")
    Path("a.pgm").write_bytes(b"P5 7 5 4095\n" + deep[:, :, 0].tobytes())
    Path("text.pgm").write_text("P2 7 5 4095\n" + " ".join(map(str, deep[:, :, 0].flat)) + "\n")
    Path("a.ppm").write_bytes(b"P6 7 5 65535\n" + deep.tobytes())
    assert_array_equal(pixels("a.pgm"), deep[:, :, 0])
    assert_array_equal(pixels("text.pgm"), deep[:, :, 0])
    assert_array_equal(pixels("a.ppm"), deep)

    geotiff("two.png", scene.truth, None, None, driver="PNG", nbits=2)
    assert Path("two.png").read_bytes()[24] == 2
    assert_array_equal(io.read_mask("two.png"), scene.truth)
    numbers = scene.truth.astype(np.uint16) + 999
    Path("grey.png").write_bytes(imagecodecs.png_encode(np.dstack([numbers] * 3)))
    assert_array_equal(io.read_mask("grey.png"), numbers)
    Path("red.png").write_bytes(imagecodecs.png_encode(np.dstack([numbers, *[0 * numbers] * 2])))
    [mask], legend, _ = io.read_masks(["red.png"], [None])
    assert_array_equal(mask, scene.truth)
    assert legend.colors[2] == (1001, 0, 0)


def test_a_lossy_webp_mask_is_refused_and_a_lossless_one_read(scene):
    picture = Image.fromarray(scene.truth * np.uint8(80))
    picture.save("lossy.webp", quality=100, icc_profile=b"abc")
    picture.save("exact.webp", lossless=True, icc_profile=b"abc")
    with pytest.raises(ValueError, match="lossy WebP"):
        io.read_mask("lossy.webp")
    assert_array_equal(io.read_mask("exact.webp"), picture)


def test_blends_that_also_line_the_edge_are_refused(scene):
    colors = np.uint8([[255, 0, 0], [0, 255, 0], [0, 0, 255]])[scene.truth - 1]
    large = colors.repeat(2, axis=0).repeat(2, axis=1)
    shifted = np.concatenate([large[:, 1:], np.full_like(large[:, :1], (255, 0, 0))], axis=1)
    Image.fromarray(shifted).reduce(2).save("mask.png")
    with pytest.raises(ValueError, match="anti-aliased"):
        io.read_mask("mask.png")


@pytest.mark.parametrize("thumbnail_first", [False, True])
def test_a_thumbnail_is_passed_over(scene, thumbnail_first):
    pages = [scene.image, np.dstack([scene.image[::5, ::5]] * 3)]
    with tifffile.TiffWriter("a.tif") as file:
        for page in pages[::-1] if thumbnail_first else pages:
            file.write(page, metadata=None)
    assert_array_equal(pixels("a.tif"), scene.image)


def test_smaller_pages_are_not_all_thumbnails(scene):
    pages = [Image.fromarray(scene.image[::step, ::step]) for step in (4, 4, 1)]
    pages[0].save("a.tif", save_all=True, append_images=pages[1:])
    with pytest.raises(ValueError, match="pages"):
        io.read_image("a.tif")


def test_a_grey_palette_with_a_coloured_caption_is_grey(hmtseg, scene):
    indices, palette = scene.image.clip(1), np.arange(256, dtype=np.uint8).repeat(3)
    indices[90, 10:40], palette[:3] = 0, (0, 255, 0)
    picture = Image.fromarray(indices)
    picture.putpalette(palette.tobytes())
    picture.save("a.tif")
    assert_array_equal(pixels("a.tif"), picture.convert("L"))
    hmtseg("predict", scene.model, "a.tif", "-o", "out")


def test_an_ome_tiff_is_paired_without_its_double_suffix(hmtseg, scene):
    for folder in ("images", "masks"):
        Path(folder).mkdir()
    for name in "ab":
        ome_tiff(f"images/{name}.ome.tif", scene.image)
        Image.fromarray(scene.truth).save(f"masks/{name}.png")
    assert "2 image(s)" in hmtseg("fit", "images", "--masks", "masks", "-o", "model")


def test_a_new_class_painted_onto_a_prediction_is_a_class(hmtseg, scene):
    Image.fromarray(scene.image).save("a.png")
    geotiff("b.tif", scene.image)
    hmtseg("predict", scene.model, "a.png", "b.tif", "-o", "out")
    expected = scene.labels.copy()
    expected[:20, :30] = 4
    with rasterio.open("out/b.tif", "r+") as file:
        file.write(expected.astype(np.uint8), 1)
    picture, text = Image.open("out/a.png"), PngInfo()
    text.add_text("hmtseg", picture.info["hmtseg"])
    picture.paste(4, (0, 0, 30, 20))
    picture.save("out/a.png", pnginfo=text)
    for name in ("a.png", "b.tif"):
        assert_array_equal(io.read_mask(f"out/{name}").filled(0), expected)
    hmtseg("fit", "a.png", "b.tif", "--masks", "out", "-o", "again")
    assert joblib.load("again").classes_.tolist() == [1, 2, 3, 4]


def test_colours_mean_the_same_in_masks_that_are_read_apart(scene):
    colors = np.uint8([(0, 0, 0), (200, 30, 30), (20, 20, 250), (0, 99, 0)])
    Image.fromarray(colors[scene.truth]).save("all.png")
    Image.fromarray(colors[scene.truth.clip(max=1)]).save("one.png")
    assert set(io.read_mask("all.png")[scene.truth == 1]) == set(io.read_mask("one.png").flat)
    io.write_labels("back.png", io.read_mask("all.png"))
    assert_array_equal(Image.open("back.png").convert("RGB"), colors[scene.truth])


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_zarrs_fill_value_is_missing(zarr_format):
    values = np.float32([[1, -9999], [0, 4]])
    as_xarray = {
        2: {"fill_value": -9999, "attributes": {"_ARRAY_DIMENSIONS": ["y", "x"]}},
        3: {"attributes": {"_FillValue": "AAAAAICHw8A="}},
    }
    zarr.create_array("a.zarr", data=values, zarr_format=zarr_format, **as_xarray[zarr_format])
    zarr.create_array("b.zarr", data=values, attributes={"_FillValue": -9999})
    zarr.create_array("plain.zarr", data=values, zarr_format=zarr_format)
    assert_array_equal(missing("a.zarr"), values < 0)
    assert_array_equal(missing("b.zarr"), values < 0)
    assert not missing("plain.zarr").any()


@pytest.mark.parametrize("tile", [None, (64, 64)], ids=["in memory", "streamed"])
def test_a_black_frame_and_a_caption_are_left_out(hmtseg, scene, streams, tile):
    framed = np.pad(scene.image.clip(1), 30)
    region = np.full(framed.shape, 255, np.uint8)
    region[110:] = 0
    tifffile.imwrite("a.tif", framed, tile=tile)
    Image.fromarray(region).save("region.png")
    options = ["--shares", "--nodata", 0, "--region", "region.png"]
    hmtseg("predict", scene.model, "a.tif", "-o", "out", *options)
    [labels] = scene.segmenter.predict([np.ma.masked_where((framed == 0) | (region == 0), framed)])
    counts = [int(row["pixels"]) for row in read_table("out/shares.csv")]
    assert counts == [np.sum(labels == label) for label in (1, 2, 3)]
    assert sum(counts) == 80 * 120


def test_nodata_must_be_in_every_channel():
    Image.fromarray(np.uint8([[[0, 0, 0], [0, 9, 0]]])).save("a.png")
    assert missing("a.png", nodata=0).tolist() == [[True, False]]


def test_regions_from_a_folder_and_regions_that_do_not_fit(hmtseg, refused, scene):
    Path("regions").mkdir()
    for name, n_rows in [("a", 40), ("b", 70)]:
        Image.fromarray(scene.image).save(f"{name}.png")
        Image.fromarray(np.indices(scene.image.shape)[0] < n_rows).save(f"regions/{name}.png")
    command = ("predict", scene.model, "a.png", "b.png", "--shares", "--region")
    hmtseg(*command, "regions", "-o", "out")
    assert sum(int(row["pixels"]) for row in read_table("out/shares.csv")) == 110 * 120
    assert "replace an input" in refused(*command, "regions", "-o", "regions", "--overwrite")
    for name, shape, message in [("empty", (96, 120), "no pixel"), ("small", (9, 9), "shape")]:
        Image.fromarray(np.zeros(shape, np.uint8)).save(f"{name}.png")
        line = refused("predict", scene.model, "a.png", "-o", "new", "--region", f"{name}.png")
        assert message in line


def test_an_image_from_a_file_goes_into_a_model_of_arrays(scene):
    Image.fromarray(scene.image).convert("RGB").save("a.png")
    image = io.read_image("a.png")
    assert_array_equal(scene.segmenter.predict([image])[0], scene.labels)
    with pytest.raises(ValueError, match=r"pass \[image\]"):
        BoundaryRefinementSegmenter().fit(image, [scene.truth])


PLAIN = """
import sys
from PIL import Image
guard = Image.MAX_IMAGE_PIXELS = 100
from hmtseg_sklearn._cli import main
assert main(["predict", sys.argv[1], "a.png", "-o", "out", "--shares"]) == 0
assert Image.MAX_IMAGE_PIXELS == guard
assert not {"rasterio", "pyogrio", "shapely", "zarr", "dask", "tifffile"} & set(sys.modules)
"""


def test_a_plain_picture_needs_no_gdal_and_leaves_pillows_guard_alone(scene):
    Image.fromarray(scene.image).save("a.png")
    subprocess.run([sys.executable, "-c", PLAIN, scene.model], check=True)
