"""Pixels and labels are the values that their files mean."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image

from hmtseg_sklearn import io
from tests.files import GRID, UTM, geotiff, save

pytestmark = pytest.mark.usefixtures("hmtseg")
NOISE = np.random.default_rng(0).integers(0, 2**16, (40, 56, 4), np.uint16)
GREY = (NOISE[..., 0] >> 8).astype(np.uint8)
LOSSLESS = {"driver": "JP2OpenJPEG", "QUALITY": 100, "REVERSIBLE": "YES", "YCBCR420": "NO"}
# The first row and column, and the steps, of each pass of an interlaced PNG.
ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def write_png(path, samples, color_type, n_bits, interlaced, **chunks):
    """From the specification, since Pillow writes few of the kinds."""

    def line(row):
        bits = (row.ravel()[:, None] >> np.arange(n_bits)[::-1]) & 1
        return b"\0" + np.packbits(bits.astype(np.uint8)).tobytes()

    passes = ADAM7 if interlaced else [(0, 0, 1, 1)]
    rows = [row for y, x, down, across in passes for row in samples[y::down, x::across]]
    header = struct.pack(">IIBBBBB", *samples.shape[1::-1], n_bits, color_type, 0, 0, interlaced)
    parts = {
        "IHDR": header,
        **chunks,
        "IDAT": zlib.compress(b"".join(map(line, rows))),
        "IEND": b"",
    }
    with open(path, "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for name, data in parts.items():
            body = name.encode() + data
            file.write(struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body)))


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("transparent", [False, True])
@pytest.mark.parametrize(
    ("color_type", "n_bits"),
    [(0, n) for n in (1, 2, 4, 8, 16)]
    + [(3, n) for n in (1, 2, 4, 8)]
    + [(kind, n) for kind in (2, 4, 6) for n in (8, 16)],
)
def test_every_kind_of_png(color_type, n_bits, transparent, interlaced):
    values = NOISE[..., : 3 if color_type in (2, 6) else 1] >> (16 - n_bits)
    expected, chunks = values, {}
    hidden = (values == values[0, 0]).all(axis=-1) & transparent
    if color_type == 3:
        palette = NOISE.reshape(-1, 4)[: 2**n_bits, :3].astype(np.uint8)
        expected, chunks = palette[values[..., 0]], {"PLTE": palette.tobytes()}
    if color_type in (4, 6):
        values = np.dstack([values, ~hidden * (2**n_bits - 1)])
    elif transparent and color_type == 3:
        chunks["tRNS"] = b"\xff" * int(values[0, 0, 0]) + b"\0"
    elif transparent:
        chunks["tRNS"] = values[0, 0].astype(">u2").tobytes()
    write_png("a.png", values, color_type, n_bits, interlaced, **chunks)
    pixels = np.ma.atleast_3d(io.read_image("a.png").pixels)
    assert_array_equal(np.ma.getmaskarray(pixels)[..., 0], hidden)
    if (color_type, n_bits, transparent) == (0, 1, True):  # which is read as black and white
        expected = 255 * expected
    assert_array_equal(np.ma.getdata(pixels)[~hidden], expected[~hidden])


@pytest.mark.parametrize("suffix", ["jpg", "bmp", "gif", "webp", "pgm"])
def test_the_other_pictures(suffix):
    Image.fromarray(GREY).save(f"a.{suffix}", lossless=True)
    with Image.open(f"a.{suffix}") as picture:
        expected = np.array(picture.convert("L"))
    assert_array_equal(np.atleast_3d(io.read_image(f"a.{suffix}").pixels)[..., 0], expected)


def test_a_pgm_with_comments_keeps_its_values():
    header = b"P5\n# 1 2 3\n56 40 # 4 5\n4095\n"
    Path("a.pgm").write_bytes(header + (NOISE[..., 0] >> 4).astype(">u2").tobytes())
    assert_array_equal(io.read_image("a.pgm").pixels, NOISE[..., 0] >> 4)


@pytest.mark.parametrize("n_bands", [1, 3, 4])
@pytest.mark.parametrize("n_bits", [12, 15, 16])
def test_jpeg_2000_keeps_its_values_and_place(n_bits, n_bands):
    values = NOISE[..., :n_bands] >> (16 - n_bits)
    geotiff("in/a.jp2", values, NBITS=n_bits, **LOSSLESS)
    [image] = io.read_images(io.list_images("in"))
    assert_array_equal(image.pixels, values.squeeze())
    assert (image.dtype, image.crs, image.transform) == (np.uint16, UTM, GRID)


@pytest.mark.parametrize("name", ["a.jp2", "a.j2k"])
@pytest.mark.parametrize("values", [GREY, NOISE[..., :3].astype(np.uint8)], ids=["grey", "RGB"])
def test_jpeg_2000_that_is_on_no_map(name, values):
    save(name, values)
    image = io.read_image(name)
    assert_array_equal(image.pixels, values)
    assert (image.transform, image.pixel_size) == (None, None)


def test_jpeg_2000_gives_labels_on_its_map(hmtseg, scene):
    geotiff("in/a.jp2", scene.image, **LOSSLESS)
    hmtseg("predict", scene.model, "in", "-o", "out")
    assert io.read_image("out/a.tif").transform == GRID
    assert_array_equal(io.read_mask("out/a.tif"), scene.labels)


@pytest.mark.parametrize("values", [GREY, NOISE[..., 0], NOISE[..., 0] / np.float32(7)])
def test_a_tiff_with_no_photometric_tag_is_grey_as_stored(values):
    tifffile.imwrite("a.tif", values, byteorder="<", metadata=None)
    with tifffile.TiffFile("a.tif") as tiff:
        place = tiff.pages.first.tags["PhotometricInterpretation"].offset
    with open("a.tif", "r+b") as file:
        file.seek(place)
        file.write(struct.pack("<H", 263))  # the next tag, which says nothing of colour
    assert_array_equal(io.read_image("a.tif").pixels, values)


def test_fijis_8_bit_colour_is_colours_but_a_lookup_table_is_not():
    palette = NOISE.reshape(4, -1)[:3, :256] & 0xFF00
    for name, line in [("colour.tif", "8bitcolor=true\n"), ("table.tif", "")]:
        text = f"ImageJ=1.54p\n{line}"
        tifffile.imwrite(name, GREY, colormap=palette, metadata=None, description=text)
    assert_array_equal(io.read_image("colour.tif").pixels, palette.T[GREY] >> 8)
    assert_array_equal(io.read_image("table.tif").pixels, GREY)


@pytest.mark.parametrize("kind", ["GeoTIFF", "with alpha", "Zarr"])
@pytest.mark.parametrize("nodata", [0, 255])
def test_in_an_rgb_mask_no_data_is_one_colour(kind, nodata):
    colors = np.uint8([[nodata] * 3, [0, 0, 255], [0, 255, 0], [255, 0, 0]])
    classes = np.indices(GREY.shape)[1] // 14
    path = "mask.zarr" if kind == "Zarr" else "mask.tif"
    if kind == "Zarr":
        zarr.create_array(path, data=colors[classes], attributes={"_FillValue": nodata})
    elif kind == "with alpha":
        opaque = np.dstack([colors[classes], np.full_like(GREY, 255)])
        geotiff(path, opaque, nodata=nodata, photometric="rgb", alpha="yes")
    else:
        geotiff(path, colors[classes], nodata=nodata, photometric="rgb")
    geotiff("a.tif", GREY)
    [mask], _, _ = io.read_masks([path], [io.read_image("a.tif")])
    assert_array_equal(mask.filled(0), classes)
    assert_array_equal(mask.mask, classes == 0)
    assert_array_equal(io.read_image("a.tif", region=path).pixels.mask, classes == 0)
