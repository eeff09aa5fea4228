"""Pixel sizes and channel names, from microscopes' files through the model to the results."""

from pathlib import Path

import joblib
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

from hmtseg_sklearn import BoundaryRefinementSegmenter, io
from tests.files import fiji, ome_tiff, read_table

pytestmark = pytest.mark.usefixtures("hmtseg")
FEI = "[Scan]\r\nPixelWidth=5e-007\r\nPixelHeight=5e-007\r\n"
ZEISS = "0\r\nAP_PIXEL_SIZE\r\nPixel Size = 1 µm\r\n"
ZEISS += "AP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 500.0 nm\r\n"


def with_text(code, text):
    tag = (code, "s", 0, text.encode("latin-1"), True)
    return lambda path, image: tifffile.imwrite(path, image, resolution=(72, 72), extratags=[tag])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.tif", fiji),
        ("a.ome.tif", lambda path, image: ome_tiff(path, image, micrometres=0.5)),
        ("a.tif", with_text(34682, FEI)),
        ("a.tif", with_text(34118, ZEISS)),
        ("a.tif", lambda p, x: tifffile.imwrite(p, x, resolution=(2e4, 2e4), resolutionunit=3)),
    ],
    ids=["Fiji", "OME", "FEI", "Zeiss", "slide scanner"],
)
def test_results_keep_the_pixel_size(hmtseg, scene, name, write):
    holed = np.where(np.indices(scene.image.shape)[0] < 9, np.float32("nan"), scene.image)
    write(name, holed)
    hmtseg("predict", scene.model, name, "-o", "out", "--probabilities", "--shares")
    for path in (f"out/{name}", f"out/probabilities/{name}"):
        with tifffile.TiffFile(path) as file:
            if name == "a.tif":
                assert (file.pages.first.resolution, file.imagej_metadata["unit"]) == ((2, 2), "um")
            else:
                assert 'PhysicalSizeX="0.5"' in file.ome_metadata
        assert io.read_image(path).pixel_size == pytest.approx((5e-7, 5e-7))
    with tifffile.TiffFile(path) as file:
        assert_array_equal(
            np.moveaxis(file.asarray(), 0, 2), scene.segmenter.predict_proba([holed])[0]
        )
        assert (
            'Name="3"' in file.ome_metadata
            if file.is_ome
            else "3" in file.imagej_metadata["Labels"]
        )
    mask = io.read_mask(f"out/{name}")
    assert_array_equal(mask.astype(int).filled(-1), scene.segmenter.predict([holed])[0])
    for row in read_table("out/shares.csv"):
        assert (float(row["area"]), row["unit"]) == (pytest.approx(int(row["pixels"]) / 4), "µm²")


@pytest.mark.parametrize("name", ["b.tif", "b.ome.tif", "b.ome.zarr"])
def test_class_names_stay_text_in_calibrated_files(scene, name):
    names = ['"/><b>&amp;', "=1+1\nunit=km", "日本 é"]
    labels = np.array(names)[scene.truth - 1]
    model = BoundaryRefinementSegmenter().fit([scene.image], [labels])
    image = io.Image(scene.image, pixel_size=(3e-9, 2e-9))
    io.write_labels(name, labels, like=image, model=model)
    io.write_probabilities(f"p{name}", model.predict_proba([image])[0], like=image, model=model)
    assert_array_equal(io.read_mask(name), labels)
    bands = io.read_image(f"p{name}")
    assert bands.pixel_size == pytest.approx(image.pixel_size)
    found = bands.channel_names or tifffile.TiffFile(f"p{name}").imagej_metadata["Labels"]
    assert [text.split() for text in found] == [text.split() for text in names]


def test_dots_per_inch_are_no_pixel_size(scene):
    picture = Image.fromarray(scene.image)
    for name in ("a.png", "a.jpg", "a.tif"):
        picture.save(name, dpi=(2400, 2400))
    options = {"imagej": True, "resolution": (200, 200), "metadata": {"unit": "inch"}}
    tifffile.imwrite("fiji.tif", scene.image, **options)
    tifffile.imwrite("cm.tif", scene.image, resolution=(118.11, 118.11), resolutionunit=3)
    ome_tiff("ome.tif", scene.image, micrometres=352.7778)
    assert {io.read_image(path).pixel_size for path in Path().iterdir()} == {None}


def test_a_pixel_size_can_be_given(hmtseg, refused, scene):
    Image.fromarray(scene.image).save("a.png")
    command = ("predict", scene.model, "a.png", "-o", "out", "--shares", "--unit", "mm")
    assert "--pixel-size" in refused(*command, partly=True)
    hmtseg(*command, "--pixel-size", "100µm", "--resume")
    assert not Path("out/a.png").exists()
    assert sum(float(x["area"]) for x in read_table("out/shares.csv")) == pytest.approx(9.6 * 12)
    assert io.read_image("out/a.tif").pixel_size == pytest.approx((1e-4, 1e-4))


@pytest.mark.parametrize("tile", [None, (32, 32)], ids=["in memory", "streamed"])
def test_named_channels_are_matched(hmtseg, refused, scene, streams, tile):
    names, rng = ["DAPI", "CD3", "CK"], np.random.default_rng(0)
    bands = rng.poisson(20 + 20 * (scene.truth[:, :, None] == [1, 2, 3])).astype(np.uint16)
    ome_tiff("a.tif", bands, names)
    ome_tiff("b.tif", bands[:, :, ::-1], names[::-1], tile=tile)
    ome_tiff("c.tif", bands, ["DAPI", "CD8", "CK"], tile=tile)
    Image.fromarray(scene.truth).save("mask.png")
    assert "DAPI, CD3, CK" in hmtseg("fit", "a.tif", "--masks", "mask.png", "-o", "model")
    line = refused("predict", "model", "c.tif", "-o", "out")
    assert "lacks ['CD3']" in line
    assert "--as-is" in line
    hmtseg("predict", "model", "b.tif", "-o", "out")
    hmtseg("predict", "model", "c.tif", "-o", "out", "--as-is")
    for path in ("out/b.tif", "out/c.tif") if tile else ("out/b.png", "out/c.png"):
        assert_array_equal(Image.open(path), joblib.load("model").predict([bands])[0])


@pytest.mark.parametrize("factor", [0.5, 1.7])
def test_another_pixel_size_is_resampled_whether_streamed_or_not(hmtseg, scene, streams, factor):
    fiji("a.tif", scene.image)
    Image.fromarray(scene.truth).save("mask.png")
    hmtseg("fit", "a.tif", "--masks", "mask.png", "-o", "model")
    wide = Image.fromarray(np.tile(scene.image, (1, 6)))
    other = np.array(wide.resize((round(720 * factor), round(96 * factor))), np.float32)
    other[5:22, 250:333] = np.nan
    ome_tiff("whole.tif", other, micrometres=0.5 / factor)
    ome_tiff("tiled.tif", other, micrometres=0.5 / factor, tile=(32, 32))
    hmtseg(
        "predict", "model", "whole.tif", "tiled.tif", "-o", "out", "--probabilities", "--overlays"
    )
    [labels] = joblib.load("model").predict([io.read_image("whole.tif")])
    assert_array_equal(labels == -1, np.isnan(other))
    for name in ("whole", "tiled"):
        assert_array_equal(tifffile.imread(f"out/{name}.tif"), labels.astype(np.uint8))
        assert io.read_image(f"out/{name}.tif").pixel_size[0] == pytest.approx(5e-7 / factor)
    assert_allclose(*map(tifffile.imread, Path("out/probabilities").iterdir()), atol=1e-3)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr_gives_ome_zarr_labels(hmtseg, scene, zarr_format):
    group = zarr.create_group("a.ome.zarr", zarr_format=zarr_format)
    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "yx"]
    datasets = []
    for level, step in enumerate([1, 2]):
        group.create_array(f"s{level}", data=scene.image[None, ::step, ::step])
        steps = [{"type": "scale", "scale": [1, 500 * step, 250 * step]}]
        steps += [{"type": "translation", "translation": [0, 7, 8]}]
        datasets.append({"path": f"s{level}", "coordinateTransformations": steps})
    pyramid = {"multiscales": [{"axes": axes, "datasets": datasets}]}
    group.attrs.update({"ome": pyramid} if zarr_format == 3 else pyramid)
    hmtseg("predict", scene.model, "a.ome.zarr", "-o", "out", "--probabilities", "--objects")

    labels, bands = (zarr.open(f"out/{folder}a.ome.zarr") for folder in ("", "probabilities/"))
    written = labels.attrs.get("ome", labels.attrs)
    [pyramid] = written["multiscales"]
    assert (labels.metadata.zarr_format, pyramid["axes"]) == (zarr_format, axes[1:])
    assert written.get("version", pyramid.get("version")) == {2: "0.4", 3: "0.5"}[zarr_format]
    scale, shift = pyramid["datasets"][1]["coordinateTransformations"]
    assert (scale["scale"], shift["translation"]) == ([1000, 500], [7, 8])
    for entries in (written["image-label"][key] for key in ("colors", "properties")):
        assert [entry["label-value"] for entry in entries] == [1, 2, 3, 255]
    assert_array_equal(labels["0"][:], scene.labels)
    assert_array_equal(labels["1"][:], scene.labels[1::2, 1::2])
    assert_array_equal(bands["0"][:].argmax(axis=0) + 1, scene.labels)
    image = io.read_image("out/probabilities/a.ome.zarr")
    assert image.channel_names == ("1", "2", "3")
    assert image.pixel_size == pytest.approx((5e-7, 2.5e-7))
    assert_array_equal(io.read_mask("out/a.ome.zarr"), scene.labels)
    areas = [float(row["area"]) for row in read_table("out/objects.csv")]
    assert sum(areas) == pytest.approx(96 * 120 / 8)


def discs(diameters, micrometres, seed):
    """A micrograph of 96 by 96 µm with a particle in each quarter, and its truth."""
    places = (np.arange(round(96 / micrometres)) + 0.5) * micrometres
    truth = np.zeros((len(places),) * 2, bool)
    for (y, x), diameter in zip([(24, 24), (24, 72), (72, 24), (72, 72)], diameters, strict=True):
        truth |= np.hypot(places[:, None] - y, places - x) < diameter / 2
    image = 70 + 90 * ndimage.gaussian_filter(truth.astype(float), 0.7)
    return np.random.default_rng(seed).normal(image, 12).clip(0, 255).astype(np.uint8), truth


def test_from_calibrated_micrographs_to_particle_sizes(hmtseg):
    image, truth = discs([14, 20, 26, 32], 0.5, seed=0)
    fiji("train.tif", image)
    Image.fromarray(truth.astype(np.uint8)).save("mask.png")
    diameters = [12, 18, 25, 36]
    for name, micrometres in [("same", 0.5), ("finer", 0.4)]:
        fiji(f"new/{name}.tif", discs(diameters, micrometres, seed=1)[0], micrometres)
    hmtseg("fit", "train.tif", "--masks", "mask.png", "--ignore-label", "none", "-o", "model")
    hmtseg("predict", "model", "new", "-o", "out", "--objects", "--min-size", 20)
    for name in ("same.tif", "finer.tif"):
        rows = [x for x in read_table("out/objects.csv") if (x["image"], x["class"]) == (name, "1")]
        found = sorted(float(row["equivalent_diameter"]) for row in rows)
        assert found == pytest.approx(diameters, rel=0.05)
        assert {(row["unit"], row["touches_edge"]) for row in rows} == {("µm²", "False")}
