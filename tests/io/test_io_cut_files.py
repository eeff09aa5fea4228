"""Files that hold less than their headers say."""

import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image

from hmtseg_sklearn import io
from tests.files import geotiff

pytestmark = pytest.mark.usefixtures("hmtseg")
FRAMES = np.random.default_rng(0).integers(0, 99, (5, 20, 36), np.uint8)
SERIES = {"axes": "TYX"}


def by_pillow(**options):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save("a.tif", save_all=True, append_images=rest, **options)


def by_tifffile(**options):
    return lambda: tifffile.imwrite("a.tif", FRAMES, photometric="minisblack", **options)


WRITERS = {
    "OME": by_tifffile(ome=True, metadata=SERIES),
    "OME, compressed": by_tifffile(ome=True, metadata=SERIES, compression="zlib"),
    "Fiji": by_tifffile(imagej=True, metadata=SERIES),
    "Fiji, compressed": by_tifffile(imagej=True, metadata=SERIES, compression="zlib"),
    "Fiji past 4 GiB": by_tifffile(imagej=True, metadata=SERIES, truncate=True),
    "plain": by_tifffile(metadata=None),
    "plain, compressed": by_tifffile(metadata=None, compression="zlib"),
    "plain, tiled": by_tifffile(metadata=None, tile=(16, 16)),
    "shaped": by_tifffile(),
    "shaped, compressed": by_tifffile(compression="zlib"),
    "page by page": lambda: [tifffile.imwrite("a.tif", x, append=True) for x in FRAMES],
    "Pillow": by_pillow,
    "Pillow, compressed": lambda: by_pillow(compression="tiff_lzw"),
}
STEP = 37


@pytest.mark.parametrize("writer", WRITERS)
def test_wherever_a_stack_is_cut_it_is_whole_or_refused(writer):
    WRITERS[writer]()
    content = Path("a.tif").read_bytes()
    assert_array_equal(io.read_image("a.tif", axes="TYX").pixels, FRAMES)
    for length in range(8, len(content), STEP):
        Path("a.tif").write_bytes(content[:length])
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            try:
                pixels = io.read_image("a.tif", axes="TYX").pixels
            except ValueError as error:
                assert "a.tif" in str(error)
                continue
        # A cut just after the first page leaves a whole image, of which one can only warn.
        is_first = np.array_equal(pixels, FRAMES[0]) and "cut short" in str([*map(str, said)])
        assert is_first or np.array_equal(pixels, FRAMES), length


def test_an_image_with_a_stray_pointer_is_read_with_a_warning():
    Image.fromarray(FRAMES[0]).save("a.tif")
    with tifffile.TiffFile("a.tif") as tiff:
        place = tiff.pages.next_page_offset
    with open("a.tif", "r+b") as file:
        file.seek(place)
        file.write(b"\xff\xff\xff\x7f")
    with pytest.warns(UserWarning, match="second page"):
        assert_array_equal(io.read_image("a.tif").pixels, FRAMES[0])


def test_a_pixel_size_that_was_cut_off_is_missed():
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite("a.tif", FRAMES[0], ome=True, metadata=sizes)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:-50])
    with pytest.warns(UserWarning, match="no pixel size.*cut off"):
        assert_array_equal(io.read_image("a.tif").pixels, FRAMES[0])


@pytest.mark.parametrize(
    ("writer", "true", "false"),
    [
        ("OME", 'SizeT="5"', 'SizeT="100000000"'),
        ("OME", 'PlaneCount="5"', 'PlaneCount="100000000"'),
        ("OME", 'SizeT="5"', 'SizeT="6"'),
        ("Fiji", "=5", "=100000000"),
        ("Fiji, compressed", "=5", "=100000000"),
        ("Fiji past 4 GiB", "=5", "=100000000"),
        ("shaped", "[5,", "[100000000,"),
        ("shaped, compressed", "[5,", "[100000000,"),
    ],
)
def test_a_header_that_claims_more_frames_is_refused_at_no_cost(scene, writer, true, false):
    WRITERS[writer]()
    tifffile.tiffcomment("a.tif", tifffile.tiffcomment("a.tif").replace(true, false))
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"a\.tif .*(claims to hold|pages are missing)"):
        io.read_image("a.tif", axes="TYX")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24
    assert io.segment_files(scene.segmenter, "a.tif", "out", axes="TYX").failed


def test_a_store_of_countless_frames_is_refused(scene):
    zarr.create_array("a.zarr", shape=(10**8, 64, 64), chunks=(1, 64, 64), dtype="u1")
    report = io.segment_files(scene.segmenter, "a.zarr", "out", axes="TYX")
    assert "100,000,000 planes" in str(report.failed[Path("a.zarr")])


def test_a_jpeg_2000_that_is_cut_short_is_refused():
    geotiff("a.jp2", np.tile(FRAMES[0], (9, 9)), driver="JP2OpenJPEG")
    content = Path("a.jp2").read_bytes()
    Path("a.jp2").write_bytes(content[: len(content) * 3 // 4])
    with pytest.raises(ValueError, match=r"a\.jp2 cannot be read"):
        io.read_image("a.jp2")
