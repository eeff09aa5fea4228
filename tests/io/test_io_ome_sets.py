"""OME-TIFFs of several images, or in several files."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from hmtseg_sklearn import io
from tests.files import read_table

pytestmark = pytest.mark.usefixtures("hmtseg")
PLANES = np.random.default_rng(0).integers(0, 256, (3, 96, 120), np.uint8)
FORMS = ["in every file", "in the first file", "in a companion"]


def xml(name, content):
    start = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"'
    return f'<?xml version="1.0"?>{start} UUID="urn:uuid:{name}">{content}</OME>'


def write_set(images, form, axis="Z"):
    """``images`` has, for each image, its planes by the names of their files."""
    content = ""
    for number, planes in enumerate(images):
        sizes = {"X": 120, "Y": 96, "Z": 1, "C": 1, "T": 1, axis: len(planes)}
        content += f'<Image ID="Image:{number}"><Pixels DimensionOrder="XYZCT" Type="uint8" '
        content += " ".join(f'Size{key}="{n}"' for key, n in sizes.items())
        content += f' PhysicalSizeX="{number + 1}" PhysicalSizeY="{number + 1}">'
        for index, name in enumerate(planes):
            content += f'<TiffData First{axis}="{index}" IFD="0" PlaneCount="1">'
            content += f'<UUID FileName="{name}">urn:uuid:{name}</UUID></TiffData>'
        content += "</Pixels></Image>"
    files = {name: plane for planes in images for name, plane in planes.items()}
    keeper = "set.companion.ome" if form == "in a companion" else next(iter(files))
    Path("in").mkdir()
    Path("in", keeper).write_text(xml(keeper, content))
    link = f'<BinaryOnly MetadataFile="{keeper}" UUID="urn:uuid:{keeper}"/>'
    for name, plane in files.items():
        text = xml(name, content if form == "in every file" or name == keeper else link)
        tifffile.imwrite(f"in/{name}", plane, description=text, metadata=None)


def named(prefix, planes):
    return {f"{prefix}{index}.ome.tif": plane for index, plane in enumerate(planes)}


@pytest.mark.parametrize("form", FORMS)
def test_a_set_is_one_volume_whichever_file_is_named(form):
    write_set([named("z", PLANES)], form)
    files = sorted(Path("in").glob("*.tif"))
    assert io.list_images("in") == io.list_images(files) == files[:1]
    for path in files:
        image = io.read_image(path)
        assert_array_equal(image.pixels, PLANES)
        assert (image.axes, image.pixel_size) == ("ZYX", (1e-6, 1e-6))


@pytest.mark.parametrize("form", FORMS)
def test_each_position_of_a_set_is_an_image(form):
    write_set([named("a", PLANES), named("b", ~PLANES)], form)
    first, second = io.read_images(io.list_images("in"))
    assert_array_equal([first.pixels, second.pixels], [PLANES, ~PLANES])
    assert (first.pixel_size[0], second.pixel_size[0]) == (1e-6, 2e-6)


def test_a_series_in_several_files_is_counted_once(hmtseg, scene):
    frames = [np.roll(scene.image, 30 * n, axis=1) for n in range(3)]
    write_set([named("t", frames)], FORMS[0], "T")
    hmtseg("predict", scene.model, "in", "-o", "out", "--shares")
    assert sum(int(row["pixels"]) for row in read_table("out/shares.csv")) == PLANES.size
    assert_array_equal(io.read_mask("out/t0.ome.tif"), scene.segmenter.predict(frames))


def test_a_set_that_lacks_a_file_is_refused():
    write_set([named("z", PLANES)], FORMS[0])
    Path("in/z1.ome.tif").unlink()
    with pytest.raises(ValueError, match="one of a set"):
        io.read_images(io.list_images("in"))


def test_a_plane_without_its_companion_gets_a_warning():
    write_set([named("z", PLANES)], "in a companion")
    Path("in/set.companion.ome").unlink()
    with pytest.warns(UserWarning, match=r"set\.companion\.ome"):
        assert_array_equal(io.read_image("in/z1.ome.tif").pixels, PLANES[1])


@pytest.mark.parametrize(
    ("name", "shape"), [("first", (12, 15)), ("overview", (96, 120)), ("macro", (150, 200))]
)
def test_the_metadata_is_that_of_the_image_and_not_of_its_overview(name, shape):
    with tifffile.TiffWriter("a.ome.tif") as file:
        coarse = {"PhysicalSizeX": 8, "PhysicalSizeY": 8, "Channel": {"Name": ["bright field"]}}
        file.write(np.zeros(shape, np.uint8), metadata={"Name": name, **coarse})
        fine = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
        fine |= {"Name": "scan", "axes": "ZYX", "Channel": {"Name": ["DAPI"]}}
        file.write(PLANES, photometric="minisblack", metadata=fine)
    image = io.read_image("a.ome.tif")
    assert_array_equal(image.pixels, PLANES)
    assert (image.pixel_size, image.slice_step) == ((5e-7, 5e-7), 2e-6)
    assert image.channel_names == ("DAPI",)
