"""A pixel size that a file states is read, or a warning says why not; its bar is missing."""

import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from hmtseg_sklearn import io
from tests.files import ome_tiff, ome_zarr, read_table, save

pytestmark = [pytest.mark.usefixtures("hmtseg"), pytest.mark.filterwarnings("error::UserWarning")]
SCAN = np.random.default_rng(0).integers(1, 256, (48, 64), np.uint8)
WITH_BAR = np.pad(SCAN, [(0, 8), (0, 0)])


def tiff(pixels=SCAN, description=None, resolution=72, unit="INCH", tags=()):
    tags = [(code, kind, 1 if kind == "d" else len(x), x, True) for code, kind, x in tags]
    options = {"resolution": (resolution,) * 2, "resolutionunit": unit, "extratags": tags}
    tifffile.imwrite("a.tif", pixels, metadata=None, description=description, **options)
    return "a.tif"


def fiji(lines, resolution, unit="NONE"):
    return tiff(description=f"ImageJ=1.54p\n{lines}\n", resolution=resolution, unit=unit)


def ome(micrometres):
    ome_tiff("a.tif", SCAN, micrometres=micrometres)
    return "a.tif"


def store(micrometres):
    ome_zarr("a.zarr", SCAN, "yx", [micrometres] * 2)
    return "a.zarr"


def gatan(unit):
    units = [(code, "s", unit.encode("latin-1")) for code in (65003, 65004)]
    return tiff(tags=[*units, (65009, "d", 2.5), (65010, "d", 2.5)])


def jeol_tem(mode):
    xml = "<TemReporter><Eos><EosMode>eosTEM</EosMode></Eos><ImageFormingSystem>"
    xml += f"<ModeString>{mode}</ModeString><SelectorValue>20000</SelectorValue>"
    return tiff(SCAN, f"{xml}</ImageFormingSystem></TemReporter>", 1000, "CENTIMETER")


def beside(name, pixels, sidecar, text, encoding="latin-1"):
    save(name, pixels)
    Path(sidecar).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    return name


def fei(pixels):
    text = "[Scan]\r\nPixelWidth=2.5e-008\r\nPixelHeight=2.5e-008\r\n[Image]\r\nResolutionX=64\r\n"
    text += "ResolutionY=48\r\n[PrivateFei]\r\nDatabarHeight=8\r\n"
    return tiff(pixels, tags=[(34682, "s", text)])


def tescan(pixels):
    blocks = [(1, bytes(range(256))), (2, TESCAN.replace("\n", "\r\n").encode()), (0, b"")]
    content = b"".join(struct.pack("<IH", len(x) + 2, kind) + x for kind, x in blocks)
    return tiff(pixels, tags=[(50431, "B", content)])


TESCAN = "[MAIN]\nDevice=VEGA\nImageStripSize=8\nPixelSizeX=25.000e-9\nPixelSizeY=25.000e-9\n"
HITACHI = "[SemImageFile]\nInstructName=SU8000\nDataSize=64x48\nPixelSize=25.0\n"
JEOL = "$CM_MAG 5000\n$CM_FULL_SIZE 64 48\n$$SM_MICRON_BAR 40\n$$SM_MICRON_MARKER 1um\n"
PHENOM = '<FeiImage><databarHeight>8</databarHeight><pixelWidth unit="nm">25</pixelWidth>'
PHENOM += '<pixelHeight unit="nm">25</pixelHeight></FeiImage>'
SEMS = {
    "FEI": fei,
    "Tescan": tescan,
    "Phenom": lambda pixels: tiff(pixels, tags=[(34683, "s", PHENOM)]),
    "Tescan's PNG": lambda pixels: beside("a.png", pixels, "a-png.hdr", TESCAN),
    "Hitachi": lambda pixels: beside("a.tif", pixels, "a.txt", HITACHI),
    "Hitachi in UTF-16": lambda pixels: beside("a.bmp", pixels, "a.txt", HITACHI, "utf-16"),
    "JEOL": lambda pixels: beside("a.tif", pixels, "a.txt", JEOL),
}


@pytest.mark.parametrize(
    ("write", "arguments", "metres"),
    [
        (fiji, ("unit=\\u00C5", 2), 5e-11),
        (fiji, ("unit=\\u212B", 2), 5e-11),
        (fiji, ("unit=\\u03BCm", 2), 5e-7),
        (fiji, ("unit=\\u00B5m", 2), 5e-7),
        (fiji, ("unit=um", 20000, "CENTIMETER"), 5e-7),
        (fiji, ("images=1", 2000, "CENTIMETER"), 5e-6),
        (ome, (5,), 5e-6),
        (ome, (25400 / 600,), 0.0254 / 600),
        (ome, (42.33,), 42.33e-6),
        (store, (42.33,), 42.33e-6),
        (gatan, ("nm",), 2.5e-9),
        (gatan, ("µm",), 2.5e-6),
        (jeol_tem, ("MAG",), 5e-10),
        (tiff, (SCAN, None, 200, "MILLIMETER"), 5e-6),
    ],
)
def test_a_stated_size_is_read(write, arguments, metres):
    assert io.read_image(write(*arguments)).pixel_size == pytest.approx(
        (metres,) * 2, rel=1e-6, abs=0
    )


@pytest.mark.parametrize(
    ("write", "arguments", "reason"),
    [
        (fiji, ("unit=inch", 200), "0.005 inch"),
        (fiji, ("unit=cubit", 2), "0.5 cubit"),
        (ome, (352.7778,), "72 dots per inch"),
        (store, (84.6667,), "300 dots per inch"),
        (gatan, ("1/nm",), "2.5 1/nm"),
        (jeol_tem, ("DIFF",), "magnification"),
        (tiff, (SCAN, None, 1912, "CENTIMETER"), "5.23 µm"),
        (tiff, (SCAN, None, 4857), "5.23 µm"),
        (beside, ("a.png", SCAN[::2, ::2], "a.txt", HITACHI), "a.txt describes a picture 64"),
        (beside, ("a.png", SCAN, "a.txt", "$CM_MAG 5000\n"), "a.txt describes it"),
        (tiff, (SCAN, None, 300), None),
        (tiff, (SCAN, None, 2400), None),
        (tiff, (SCAN, None, 28, "CENTIMETER"), None),
        (tiff, (SCAN, None, 118.11, "CENTIMETER"), None),
        (fiji, ("unit=pixel", 1), None),
        (fiji, ("images=1", 1, "CENTIMETER"), None),
        (ome, (None,), None),
        (beside, ("a.png", SCAN, "a.txt", "My notes: PixelSize=3\n"), None),
    ],
)
def test_a_size_that_is_not_taken_gets_a_warning_if_one_was_stated(write, arguments, reason):
    path = write(*arguments)
    assert io.read_image(path, pixel_size=1e-6).pixel_size == (1e-6, 1e-6)
    if reason is None:
        assert io.read_image(path).pixel_size is None
        return
    with pytest.warns(UserWarning, match=f"{path} .* no pixel size: .*{reason}.*pass pixel_size"):
        assert io.read_image(path).pixel_size is None


def test_a_format_whose_size_is_not_read_gets_a_warning():
    tifffile.imwrite(
        "a.tif", SCAN, description="<MetaData></MetaData>", software="MetaSeries", metadata=None
    )
    with pytest.warns(UserWarning, match="MetaMorph"):
        io.read_image("a.tif")


def test_fijis_slice_step_has_an_escaped_unit_too():
    text = "ImageJ=1.54p\nimages=2\nslices=2\nunit=\\u03BCm\nspacing=3\n"
    assert io.read_image(tiff(np.stack([SCAN] * 2), text, 2, "NONE")).slice_step == 3e-6


@pytest.mark.parametrize("maker", SEMS)
def test_an_sems_size_is_read_and_its_bar_is_missing(maker):
    image = io.read_image(SEMS[maker](WITH_BAR))
    assert image.pixel_size == pytest.approx((2.5e-8, 2.5e-8), rel=1e-6, abs=0)
    assert_array_equal(image.pixels.mask, WITH_BAR == 0)
    assert_array_equal(image.pixels.data, WITH_BAR)


@pytest.mark.parametrize("maker", ["FEI", "Hitachi", "JEOL", "Tescan's PNG"])
def test_a_picture_without_its_bar_loses_no_rows(maker):
    pixels = np.resize(SCAN, (64, 64)) if "Tescan" in maker else SCAN
    assert not np.ma.is_masked(io.read_image(SEMS[maker](pixels)).pixels)


def test_a_mask_that_shares_the_sidecar_has_no_bar():
    image = io.read_image(SEMS["JEOL"](WITH_BAR))
    save("a.png", WITH_BAR % 2)
    assert not np.ma.is_masked(io.read_mask("a.png", image))


def test_the_bar_is_in_no_share_though_it_is_in_colour(hmtseg, scene):
    picture = np.dstack([scene.image] * 3)
    picture[-8:] = 0, 0, 255
    beside("a.png", picture, "a-png.hdr", TESCAN)
    hmtseg("predict", scene.model, "a.png", "-o", "out", "--shares")
    assert sum(int(row["pixels"]) for row in read_table("out/shares.csv")) == scene.image[:-8].size
