"""Image files, as users save them, give the result of their arrays."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import joblib
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from hmtseg_sklearn import io

GEO_TAGS = [
    (33550, "d", 3, (10.0, 10.0, 0.0), True),
    (33922, "d", 6, (0.0, 0.0, 0.0, 500000.0, 4100000.0, 0.0), True),
    (34735, "H", 12, (1, 1, 0, 2, 1026, 34737, 9, 0, 3072, 0, 1, 32633), True),
    (34737, "s", 0, "UTM 33 N|", True),
]


def read(path):
    return np.atleast_3d(io.read_image(path).pixels)


def pillow(path, array, **options):
    Image.fromarray(array).save(path, **options)


def png(path, array):
    path.write_bytes(imagecodecs.png_encode(array))


def planar(path, array, **options):
    options = options or {"planarconfig": "separate", "photometric": "minisblack"}
    tifffile.imwrite(path, np.moveaxis(array, 2, 0), **options)


def fiji(path, array):
    planar(path, array, imagej=True, metadata={"axes": "CYX"})


@pytest.mark.parametrize(
    ("name", "dtype", "n_channels", "write"),
    [
        ("a.png", "u1", 1, pillow),
        ("a.png", "u2", 1, pillow),
        ("a.png", "u1", 3, pillow),
        ("a.png", "u2", 3, png),
        ("a.bmp", "u1", 1, pillow),
        ("a.bmp", "u1", 3, pillow),
        ("a.tif", "f4", 1, tifffile.imwrite),
        ("a.tif", ">u2", 1, tifffile.imwrite),
        ("a.tif", "u1", 4, tifffile.imwrite),
        ("a.tif", "u2", 12, tifffile.imwrite),
        ("a.tif", "u2", 12, planar),
        ("a.tif", "u2", 2, fiji),
        ("a.tif", "u1", 3, lambda path, array: pillow(path, array, compression="tiff_lzw")),
        ("a.zarr", "i2", 5, lambda path, array: zarr.create_array(path, data=array)),
    ],
)
def test_a_file_is_the_same_as_its_array(tmp_path, name, dtype, n_channels, write):
    array = np.random.default_rng(0).uniform(0, 30000, (40, 50, n_channels)).astype(int)
    array = array.astype(dtype)
    write(tmp_path / name, array[:, :, 0] if n_channels == 1 else array)
    pixels = read(tmp_path / name)
    assert not np.ma.isMaskedArray(pixels)
    assert_array_equal(pixels, array)


def test_every_way_to_save_a_grey_image_gives_pythons_labels(hmtseg, scene):
    Path("in").mkdir()
    grey = Image.fromarray(scene.image)
    grey.save("in/acier trempé.TIF", compression="tiff_lzw")
    grey.convert("RGBA").save("in/rgba.png")
    grey.convert("LA").save("in/la.png")
    inverted = Image.fromarray(255 - scene.image)
    inverted.putpalette(np.arange(256, dtype=np.uint8)[::-1].repeat(3).tobytes())
    inverted.save("in/palette.png")
    inverted.save("in/palette tiff.tif")
    lookup = np.random.default_rng(0).integers(2**16, size=(3, 256), dtype=np.uint16)
    tifffile.imwrite("in/fiji lut.tif", scene.image, imagej=True, colormap=lookup)
    tifffile.imwrite("in/float.tiff", scene.image.astype(float))
    stems = sorted(path.stem for path in Path("in").iterdir())
    for junk in (".DS_Store", "Thumbs.db", "notes.txt", "._rgba.png"):
        Path("in", junk).write_text("not an image")
    hmtseg("predict", scene.model, "in", "-o", "out", "--jobs", 1)
    assert sorted(path.stem for path in Path("out").iterdir()) == sorted([*stems, "images", "run"])
    for stem in stems:
        assert_array_equal(Image.open(f"out/{stem}.png"), scene.labels, stem)


def test_a_palette_images_colours_are_its_pixels(tmp_path):
    rgb = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
    picture = Image.fromarray(rgb).quantize(9)
    picture.save(tmp_path / "a.png")
    assert_array_equal(read(tmp_path / "a.png"), picture.convert("RGB"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_is_turned_as_a_viewer_turns_it(tmp_path, scene, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    pillow(tmp_path / "a.jpg", scene.image, exif=exif)
    shown = ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg"))
    assert_array_equal(read(tmp_path / "a.jpg")[:, :, 0], shown)


def test_a_rotated_jpeg_lines_up_with_its_mask(hmtseg, refused, scene):
    exif = Image.Exif()
    exif[0x0112] = 6
    pillow("a.jpg", np.rot90(scene.image), exif=exif, quality=98)
    pillow("upright.png", scene.truth)
    pillow("sideways.png", np.rot90(scene.truth))
    hmtseg("fit", "a.jpg", "--masks", "upright.png", "-o", "model")
    assert joblib.load("model").score([scene.image], [scene.truth]) > 0.8
    assert "EXIF" in refused("fit", "a.jpg", "--masks", "sideways.png", "-o", "other")


def test_transparent_pixels_are_missing(hmtseg, scene):
    alpha = np.full_like(scene.image, 255)
    alpha[:20] = 0
    pillow("a.png", np.dstack([scene.image, alpha]))
    hmtseg("predict", scene.model, "a.png", "-o", "out")
    assert_array_equal(np.asarray(Image.open("out/a.png").convert("RGBA"))[:, :, 3], alpha)


@pytest.mark.parametrize("tile", [None, (64, 64)], ids=["in memory", "streamed"])
@pytest.mark.parametrize("marked_by", ["value", "mask"])
def test_a_geotiff_gives_a_geotiff(hmtseg, scene, streams, tile, marked_by):
    image = np.tile(scene.image, (1, 6)).astype(np.int16)
    image[:30, :40] = -9999
    nodata = [(42113, "s", 0, "-9999", True)] if marked_by == "value" else []
    with tifffile.TiffWriter("a.tif", byteorder=">") as file:
        file.write(image, tile=tile, extratags=GEO_TAGS + nodata, metadata=None)
        if marked_by == "mask":
            file.write(image >= 0, tile=tile, subfiletype=4, photometric="mask", metadata=None)
        file.write(image[::2, ::2], tile=tile, subfiletype=1, metadata=None)
    extras = ["--overlays", "--probabilities", "--shares"]
    hmtseg("predict", scene.model, "a.tif", "-o", "out", *extras)

    masked = np.ma.masked_less(image, 0)
    [labels] = scene.segmenter.predict([masked])
    assert_array_equal(tifffile.imread("out/a.tif"), labels.astype(np.uint8))
    [probabilities] = scene.segmenter.predict_proba([masked])
    np.testing.assert_allclose(tifffile.imread("out/probabilities/a.tif"), probabilities, atol=1e-3)
    for path, missing in [("out/a.tif", "255"), ("out/probabilities/a.tif", "nan")]:
        with rasterio.open(path) as written, rasterio.open("a.tif") as source:
            assert (written.crs, written.transform) == (source.crs, source.transform)
            assert written.crs.to_epsg() == 32633
            assert f"{written.nodata:g}" == missing
    assert Image.open("out/overlays/a.png").size == image.shape[::-1]
    assert f"a.tif,1,{(labels == 1).sum()}," in Path("out/shares.csv").read_text()
    assert "100.00%" in hmtseg("score", scene.model, "a.tif", "--masks", "out")


def test_zarr_stores_stream_into_zarr_stores(hmtseg, refused, scene, streams):
    image = np.tile(scene.image, (6, 1))
    zarr.create_array("in/plain.zarr", data=image, chunks=(100, 70))
    group = zarr.create_group("in/ome.zarr", zarr_format=2)
    group.create_array("0", shape=(1, 1, 1, *image.shape), dtype=image.dtype)[0, 0, 0] = image
    assert "name the array" in refused("predict", scene.model, "in/ome.zarr", "-o", "out")
    axes = [{"name": name} for name in "tczyx"]
    group.attrs["multiscales"] = [{"axes": axes, "datasets": [{"path": "0"}]}]
    hmtseg("predict", scene.model, "in", "-o", "out")
    hmtseg("predict", scene.model, "in", "-o", "out", "--overwrite")
    for labels in (zarr.open("out/plain.zarr")[:], zarr.open("out/ome.zarr/0")[0, 0]):
        assert_array_equal(labels, scene.segmenter.predict([image])[0])
    for output in ("in", "in/plain.zarr/labels"):
        assert "input" in refused("predict", scene.model, "in", "-o", output, "--overwrite")


def test_a_streamed_image_that_fails_leaves_nothing(refused, scene, streams):
    tifffile.imwrite("dim.tif", scene.image / 255, tile=(32, 32))
    tifffile.imwrite("rgb.tif", np.dstack([scene.image, scene.truth, scene.image]), tile=(32, 32))
    tifffile.imwrite("cut.tif", scene.image, tile=(32, 32), compression="zlib")
    Path("cut.tif").write_bytes(Path("cut.tif").read_bytes()[:-2000])
    for name, message in [("dim", "--no-range-check"), ("rgb", "3 channel"), ("cut", "be read")]:
        line = refused("predict", scene.model, f"{name}.tif", "-o", "out")
        assert f"{name}.tif" in line
        assert message in line


@pytest.mark.parametrize("kind", ["pillow", "tifffile", "sizes", "animation"])
def test_pages_that_are_not_known_to_be_a_stack_are_refused(refused, scene, kind):
    first, name = Image.fromarray(scene.image), "a.png" if kind == "animation" else "a.tif"
    if kind == "tifffile":
        tifffile.imwrite(name, np.stack([scene.image] * 5))
    else:
        second = first.crop((0, 0, 70, 33)) if kind == "sizes" else ImageOps.flip(first)
        first.save(name, save_all=True, append_images=[second])
    assert "pages" in refused("predict", scene.model, name, "-o", "out")


@pytest.mark.parametrize("name", ["b.png", "b.tif", "b.jpg"])
@pytest.mark.parametrize("n_bytes", [0, 6, 2000])
def test_a_corrupt_file_is_named_and_the_rest_is_done(refused, scene, name, n_bytes):
    Path("in").mkdir()
    for path in ("a.png", name, "c.png"):
        pillow(Path("in", path), scene.image)
    Path("in", name).write_bytes(Path("in", name).read_bytes()[:n_bytes])
    assert name in refused("predict", scene.model, "in", "-o", "out", "--shares", partly=True)
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "a.png",
        "c.png",
        "images.csv",
        "run.json",
        "shares.csv",
    ]


def test_a_header_past_the_limit_is_refused(refused, scene):
    pillow("a.png", scene.image)
    data = bytearray(Path("a.png").read_bytes())
    data[16:24] = struct.pack(">II", 100_000, 100_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("a.png").write_bytes(data)
    for name, tile, side in [("b", None, 10**5), ("c", (32, 32), 10**6), ("d", (32, 32), 10**5)]:
        tifffile.imwrite(f"{name}.tif", scene.image, tile=tile, metadata=None)
        with tifffile.TiffFile(f"{name}.tif", mode="r+") as tiff:
            for tag in ("ImageWidth", "ImageLength"):
                tiff.pages.first.tags[tag].overwrite(side)
    zarr.create_array("e.zarr", shape=(10**7, 10**7), chunks=(64, 64), dtype="u1")
    for name in ("a.png", "b.tif", "c.tif", "e.zarr"):
        assert "limit" in refused("predict", scene.model, name, "-o", "out")
    assert "claims more" in refused("predict", scene.model, "d.tif", "-o", "out")


def test_other_channels_and_other_ranges_are_refused(hmtseg, refused, scene):
    pillow("rgb.png", np.dstack([scene.image, scene.image, 255 - scene.image]))
    pillow("deep.png", scene.image.astype(np.uint16) * 257)
    assert "rgb.png has 3 channel" in refused("predict", scene.model, "rgb.png", "-o", "out")
    assert "--no-range-check" in refused("predict", scene.model, "deep.png", "-o", "out")
    hmtseg("predict", scene.model, "deep.png", "-o", "out", "--no-range-check")
