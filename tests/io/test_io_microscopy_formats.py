"""The formats of the microscopy extra. Zeiss's library, ITK and ImageJ write the files."""

import locale
import sys
from pathlib import Path

import mrcfile
import numpy as np
import pytest
import roifile
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pylibCZIrw import czi as zeiss

from hmtseg_sklearn import io
from tests.files import read_table, save
from tests.io.instrument_files import lif, nd2

pytestmark = pytest.mark.usefixtures("hmtseg")
IMAGEJ = Path(__file__).parent / "imagej"
STACK = np.random.default_rng(0).integers(0, 4000, (2, 3, 20, 30, 2), dtype=np.uint16)  # TZYXC
VOLUME = STACK[0, ..., 0]
RGB = (np.moveaxis(VOLUME, 0, 2) >> 4).astype(np.uint8)


@pytest.fixture(autouse=True)
def keep_locale():
    """ITK leaves the process in the C locale once it has rescaled a DICOM slice."""
    before = locale.setlocale(locale.LC_ALL)
    yield
    locale.setlocale(locale.LC_ALL, before)


def close(value):
    return pytest.approx(value, rel=1e-5, abs=0)


def czi(path, tiles, compression="uncompressed:", **metadata):
    with zeiss.create_czi(path, compression_options=compression) as file:
        for pixels, options in tiles:
            file.write(np.ascontiguousarray(np.atleast_3d(pixels)), **options)
        file.write_metadata(**metadata)


@pytest.mark.parametrize(
    "compression", ["uncompressed:", "zstd0:", "zstd1:", "zstd1:PreProcess=HiLoByteUnpack"]
)
def test_czi_keeps_its_axes_sizes_and_channels(compression):
    planes = [
        (STACK[t, z, ..., c], {"plane": {"T": t, "Z": z, "C": c}})
        for t, z, c in np.ndindex(2, 3, 2)
    ]
    sizes = {"scale_x": 2e-7, "scale_y": 3e-7, "scale_z": 1e-6}
    czi("a.czi", planes, compression, channel_names={0: "DAPI", 1: "GFP"}, **sizes)
    image = io.read_image("a.czi")
    assert_array_equal(image.pixels, STACK)
    assert (image.axes, image.channel_names) == ("TZYXC", ("DAPI", "GFP"))
    assert (*image.pixel_size, image.slice_step) == close((3e-7, 2e-7, 1e-6))


@pytest.mark.parametrize("compression", ["uncompressed:", "zstd1:"])
def test_czi_colours_and_what_no_tile_covers(compression):
    tiles = [(RGB[..., ::-1], {"location": at}) for at in [(-30, 5), (0, 25)]]  # written as BGR
    czi("a.czi", tiles, compression)
    image = io.read_image("a.czi")
    assert (image.shape, image.pixel_size) == ((40, 60, 3), None)
    assert_array_equal(image.pixels[20:, 30:], RGB)
    assert image.pixels.mask[:20, 30:].all() and not image.pixels.mask[:20, :30].any()


def test_each_scene_of_a_czi_gets_its_labels_whether_streamed_or_not(hmtseg, scene, request):
    halves = [
        (x, {"scene": 1, "location": (500, 48 * i)}) for i, x in enumerate(np.split(scene.image, 2))
    ]
    czi("a.czi", [(scene.image[:50], {"scene": 0}), *halves])
    with pytest.raises(ValueError, match=r"holds 2 images: 0, 1\. Choose one with part='1'"):
        io.read_image("a.czi")
    hmtseg("predict", scene.model, "a.czi", "-o", "out", "--shares")
    assert_array_equal(Image.open("out/a_1.png"), scene.labels)
    assert {row["image"] for row in read_table("out/shares.csv")} == {"a.czi/0", "a.czi/1"}
    request.getfixturevalue("streams")
    hmtseg("predict", scene.model, "a.czi", "--part", 1, "-o", "one")
    assert_array_equal(io.read_mask("one/a.tif"), scene.labels)


def test_nd2_keeps_its_axes_sizes_and_channels():
    nd2("a.nd2", STACK, "TZ", ["DAPI", "GFP"], micrometres=0.25)
    image = io.read_image("a.nd2")
    assert_array_equal(image.pixels, STACK)
    assert (image.axes, image.channel_names) == ("TZYXC", ("DAPI", "GFP"))
    assert (*image.pixel_size, image.slice_step) == close((2.5e-7, 2.5e-7, 1.5e-6))
    assert image.extras["frame_step"] == 2.5


def test_nd2_positions_colours_and_a_run_that_was_stopped():
    nd2("a.nd2", STACK, "TP", ["DAPI", "GFP"])
    assert io.list_images("a.nd2") == [Path("a.nd2", str(n)) for n in range(3)]
    assert_array_equal(io.read_image("a.nd2/2").pixels, STACK[:, 2])
    assert io.read_image("a.nd2", part=0).pixel_size is None
    nd2("rgb.nd2", RGB[..., ::-1], "", ["camera"])
    assert_array_equal(io.read_image("rgb.nd2").pixels, RGB)
    nd2("stopped.nd2", STACK, "TZ", ["DAPI", "GFP"], n_recorded=4)
    with pytest.warns(UserWarning, match="only 1 of the 2 frames"):
        assert_array_equal(io.read_image("stopped.nd2").pixels, STACK[0])


def test_lif_images_go_by_their_names():
    steps = {"X": 2e-7, "Y": 3e-7, "Z": -1e-6, "T": 4}
    stack = np.moveaxis(STACK, 4, 2), "TZCYX", steps
    lif("a.lif", {"Series 1": stack, "scan": (VOLUME, "MYX", {})})
    assert [x.name for x in io.list_images(".")] == ["Series-1", "scan-0", "scan-1", "scan-2"]
    image = io.read_image("a.lif", part="Series 1")
    assert_array_equal(image.pixels, STACK)
    assert (*image.pixel_size, image.slice_step) == close((3e-7, 2e-7, 1e-6))
    assert_array_equal(io.read_image("a.lif/scan-2").pixels, VOLUME[2])
    with pytest.raises(ValueError, match="would replace an input"):
        io.check_outputs(["a.lif"], ["a.lif/scan-2"], overwrite=True)


def test_a_part_is_paired_with_the_mask_that_is_named_as_its_results_are(hmtseg, scene):
    lif("a.lif", {name: (scene.image, "YX", {}) for name in ("x", "y")})
    hmtseg("predict", scene.model, "a.lif", "-o", "out")
    assert io.pair_with_masks("a.lif", "out") == {
        Path("a.lif", name): Path(f"out/a_{name}.png") for name in "xy"
    }
    assert "Scored 2 of 2" in hmtseg("score", scene.model, "a.lif", "--masks", "out")


def itk(array, spacing):
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(spacing)
    return image


@pytest.mark.parametrize(("name", "unit"), [("a.mrc", 1e-10), ("a.nii", 1e-3), ("a.nii.gz", 1e-3)])
def test_volumes_from_itk(name, unit):
    sitk.WriteImage(itk(VOLUME, (2, 3, 5)), name)
    assert io.list_images(".") == [Path(name)]
    image = io.read_image(name)
    assert_array_equal(image.pixels, VOLUME)
    assert image.axes == "ZYX"
    assert (*image.pixel_size, image.slice_step) == close((3 * unit, 2 * unit, 5 * unit))


def test_mrc_stacks_are_asked_about_and_imods_bytes_are_unsigned():
    with mrcfile.new("tilts.st", RGB.transpose(2, 0, 1).view(np.int8)) as file:
        file.set_image_stack()
    with Path("tilts.st").open("r+b") as file:
        file.seek(152)
        file.write(b"IMOD")
    with pytest.raises(ValueError, match="does not say what they are"):
        io.read_image("tilts.st")
    image = io.read_image("tilts.st", axes="TYX")
    assert_array_equal(image.pixels, RGB.transpose(2, 0, 1))
    assert (image.pixel_size, io.list_images(".")) == (None, [Path("tilts.st")])


def dicom_series(folder, volume, depths, series="1.2.3"):
    """Under names that have no suffix, and do not follow the slices' order."""
    Path(folder).mkdir(exist_ok=True)
    for number, (plane, depth) in enumerate(zip(volume, depths, strict=True)):
        image = itk(plane.astype(np.int16), (0.5, 0.75))
        tags = {"0008|0060": "CT", "0020|000e": series, "0020|0032": f"0\\0\\{depth}"}
        tags |= {"0020|0037": "1\\0\\0\\0\\1\\0", "0028|1052": "-1024", "0028|1053": "1"}
        for tag, value in tags.items():
            image.SetMetaData(tag, value)
        writer = sitk.ImageFileWriter()
        writer.KeepOriginalImageUIDOn()
        writer.SetFileName("slice.dcm")
        writer.Execute(image)
        Path("slice.dcm").rename(f"{folder}/{series}.{7 * (number + 1) % 10}")


def test_a_dicom_series_is_ordered_by_position_and_rescaled():
    hounsfield = VOLUME.astype(int) - 1000
    dicom_series("ct", hounsfield, [-2.5, 0, 2.5])
    assert len(io.list_images("ct")) == 3
    [folder] = io.list_images("ct", axes="ZYX")
    image = io.read_image(folder, axes="ZYX")
    assert_array_equal(image.pixels, hounsfield)
    assert (*image.pixel_size, image.slice_step) == close((7.5e-4, 5e-4, 2.5e-3))


def test_dicom_slices_that_are_no_volume_are_refused():
    dicom_series("gap", VOLUME, [0, 1, 3])
    with pytest.raises(ValueError, match="not evenly spaced"):
        io.read_image("gap", axes="ZYX")
    dicom_series("gap", VOLUME[:1], [2], series="1.2.4")
    with pytest.raises(ValueError, match="2 DICOM series"):
        io.read_image("gap", axes="ZYX")


def test_dicom_of_several_frames_or_in_colour():
    sitk.WriteImage(itk(VOLUME, (0.5, 0.75, 2)), "frames.dcm")
    image = io.read_image("frames.dcm")
    assert_array_equal(image.pixels, VOLUME)
    assert (*image.pixel_size, image.slice_step) == close((7.5e-4, 5e-4, 2e-3))
    sitk.WriteImage(sitk.GetImageFromArray(RGB, isVector=True), "colour.dcm")
    assert_array_equal(io.read_image("colour.dcm").pixels, RGB)


@pytest.mark.parametrize("orientation", ["LPS", "LAS", "PIR"])
def test_a_nifti_mask_is_turned_to_face_as_its_scan_does(orientation):
    dicom_series("ct", VOLUME, [0, 1, 2])
    labels = (VOLUME % 3 + 1).astype(np.uint8)
    sitk.WriteImage(sitk.DICOMOrient(itk(labels, (0.5, 0.75, 1)), orientation), "mask.nii.gz")
    assert_array_equal(io.read_mask("mask.nii.gz", io.read_image("ct", axes="ZYX")), labels)


@pytest.mark.parametrize("name", ["a.czi", "a.nd2", "a.lif", "a.mrc", "a.nii", "a.nii.gz", "a.dcm"])
def test_a_file_that_is_cut_short_is_refused(name):
    writers = {
        "a.czi": lambda: czi(name, [(x, {"plane": {"Z": z}}) for z, x in enumerate(VOLUME)]),
        "a.nd2": lambda: nd2(name, STACK[0], "Z", ["a", "b"]),
        "a.lif": lambda: lif(name, {"x": (VOLUME, "ZYX", {})}),
    }
    writers.get(name, lambda: sitk.WriteImage(itk(VOLUME, (2, 2, 2)), name))()
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(ValueError, match=f"{name} cannot be read"):
        io.read_image(name)


def test_without_the_extra_the_error_names_it(refused, scene, monkeypatch):
    sitk.WriteImage(itk(VOLUME, (1, 1, 1)), "a.nii")
    monkeypatch.setitem(sys.modules, "nibabel", None)
    monkeypatch.delitem(sys.modules, "hmtseg_sklearn.io._formats.microscopy.nifti", raising=False)
    with pytest.raises(ModuleNotFoundError, match="microscopy extra"):
        io.read_image("a.nii")
    assert '".[microscopy]"' in refused("predict", scene.model, "a.nii", "-o", "out")


def test_imagejs_rois_label_the_pixels_that_imagej_fills():
    filled = np.asarray(Image.open(IMAGEJ / "filled.png"))
    groups = io.read_mask(IMAGEJ / "RoiSet.zip", io.Image(filled), class_field="group").filled(0)
    for exact in (1, 4, 6, 7, 9):  # all but the curves and slopes, which may differ along the rim
        assert_array_equal(groups == exact, filled == exact, str(exact))
    assert_allclose(np.bincount(groups.ravel()), np.bincount(filled.ravel()), rtol=0.03)
    assert np.count_nonzero(groups != filled) < 0.01 * np.count_nonzero(filled)


def test_a_rois_class_is_its_name_or_else_its_group(scene):
    save("in/a.png", scene.image)
    Path("in/a_RoiSet.zip").write_bytes((IMAGEJ / "RoiSet.zip").read_bytes())
    [(image, rois)] = io.pair_with_masks("in", "in").items()
    mask = io.read_mask(rois, io.read_image(image))
    assert (mask[10, 10], mask[12, 42], mask[62, 100]) == ("pore", "matrix", "9")
    assert io.read_image(image, region=rois).pixels.count() == mask.count()


def test_rois_label_the_slices_that_they_name():
    volume, rois = io.Image(VOLUME, axes="ZYX"), []
    for position in (1, 3):
        rois.append(roifile.ImagejRoi.frompoints([[2, 2], [9, 2], [9, 9]], name=f"cell-{position}"))
        rois[-1].position = position
    roifile.roiwrite("a.zip", rois)
    assert (io.read_mask("a.zip", volume).count(axis=(1, 2)) > 0).tolist() == [True, False, True]
    rois[0].position = 0
    rois[0].tofile("anywhere.roi")
    with pytest.raises(ValueError, match="do not name their slices"):
        io.read_mask("anywhere.roi", volume)
