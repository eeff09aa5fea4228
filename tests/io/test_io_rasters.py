"""The formats of remote sensing, and that none of them leads to the network."""

import socket
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.vrt import WarpedVRT

from hmtseg_sklearn import io
from tests.files import GRID, UTM, geotiff

pytestmark = pytest.mark.usefixtures("hmtseg")
CUBE = np.random.default_rng(0).integers(1, 3000, (20, 30, 3), dtype=np.int16)


def envi(name, interleave="bsq"):
    order = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave]
    CUBE.transpose(order).astype(">i2").tofile(name)
    Path(name).with_suffix(".hdr").write_text(
        "ENVI\nsamples = 30\nlines = 20\nbands = 3\nheader offset = 0\ndata type = 2\n"
        f"interleave = {interleave}\nbyte order = 1\nband names = {{red, nir, swir}}\n"
        "map info = {UTM, 1, 1, 500000, 4000000, 10, 10, 33, North, WGS-84}\n"
        f"data ignore value = {CUBE[0, 0, 1]}\n"
    )


def vrt(path, *sources, width=30, inside=""):
    """Its sources lie side by side."""
    parts = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{escape(source)}</SourceFilename>'
        '<SrcRect xOff="0" yOff="0" xSize="30" ySize="20"/>'
        f'<DstRect xOff="{width * i}" yOff="0" xSize="{width}" ySize="20"/></SimpleSource>'
        for i, source in enumerate(sources)
    )
    Path(path).write_text(
        f'<VRTDataset rasterXSize="{width * max(len(sources), 1)}" rasterYSize="20">'
        f"<SRS>{UTM}</SRS><GeoTransform>{', '.join(map(str, GRID.to_gdal()))}</GeoTransform>"
        f'<VRTRasterBand dataType="Int16" band="1">{parts}{inside}</VRTRasterBand></VRTDataset>'
    )


@pytest.mark.parametrize(("name", "interleave"), [("a", "bsq"), ("a.dat", "bil"), ("a.img", "bip")])
def test_envi_has_its_place_names_and_no_data(name, interleave):
    envi(name, interleave)
    Path("a.txt").write_text("notes")
    assert io.list_images(".") == [Path(name)]
    image = io.read_image(name)
    assert_array_equal(image.pixels.data, CUBE)
    assert (image.crs, image.transform) == (rasterio.CRS.from_string(UTM), GRID)
    assert image.channel_names == ("red", "nir", "swir")
    assert image.pixels.mask[0, 0].all()
    Path(name).write_bytes(Path(name).read_bytes()[:-100])
    with pytest.raises(ValueError, match="cut short"):
        io.read_image(name)


@pytest.mark.parametrize("name", ["a.img", "a.vrt", "a.nc", "a.asc"])
@pytest.mark.parametrize("streamed", [False, True])
def test_what_gdal_converts_gives_the_geotiffs_labels(hmtseg, scene, request, name, streamed):
    geotiff("plain.tif", scene.image)
    Path("in").mkdir()
    driver = {"img": "HFA", "vrt": "VRT", "nc": "netCDF", "asc": "AAIGrid"}[name[2:]]
    rasterio.shutil.copy(Path("plain.tif").absolute(), f"in/{name}", driver=driver)
    if streamed:
        request.getfixturevalue("streams")
    assert "1 done, 0 failed, 0 passed over" in hmtseg("predict", scene.model, "in", "-o", "out")
    assert_array_equal(io.read_mask("out/a.tif"), scene.labels)
    assert io.read_image("out/a.tif").transform == GRID


def test_a_netcdfs_variables_are_its_channels():
    y, x = 4e6 - 5 - 10 * np.arange(20), 5e5 + 5 + 10 * np.arange(30)
    coordinates = {
        name: (name, at, {"standard_name": f"projection_{name}_coordinate", "units": "m"})
        for name, at in [("y", y[::-1]), ("x", x)]  # from south to north, as is usual
    }
    values = np.where(CUBE[3, 4, 1] == CUBE, np.nan, CUBE / 10_000)
    bands = {
        name: (("y", "x"), values[::-1, :, band], {"grid_mapping": "crs"})
        for band, name in enumerate(["red", "nir"])
    }
    crs = (), 0, {"crs_wkt": rasterio.CRS.from_string(UTM).to_wkt()}
    packed = {"dtype": "int16", "scale_factor": 1e-4, "_FillValue": -1}
    dataset = xarray.Dataset(bands | {"crs": crs}, coordinates)
    dataset.to_netcdf("a.nc", engine="scipy", encoding=dict.fromkeys(bands, packed))
    image = io.read_image("a.nc")
    assert (image.transform, image.crs.to_epsg()) == (GRID, 32633)
    assert sorted(image.channel_names) == ["nir", "red"]
    assert image.pixels.mask[3, 4].all()
    chosen = io.read_image("a.nc", part="nir,red")
    assert_allclose(chosen.pixels, values[..., [1, 0]], rtol=1e-5)
    assert_allclose(np.asarray(io.read_image("a.nc/nir")), values[..., 1], rtol=1e-5)
    with pytest.raises(ValueError, match="Choose one"):
        io.read_image("a.nc", part="blue")
    dataset.assign(other=(("a", "b"), np.ones((4, 5)))).to_netcdf("b.nc", engine="scipy")
    with pytest.raises(ValueError, match="not single bands of one grid"):
        io.read_image("b.nc")


def test_a_netcdf_in_degrees_needs_no_crs():
    coordinates = {
        "lat": ("lat", np.linspace(50, 49, 20), {"units": "degrees_north"}),
        "lon": ("lon", np.linspace(4, 5, 30), {"units": "degrees_east"}),
    }
    xarray.Dataset({"a": (("lat", "lon"), CUBE[..., 0])}, coordinates).to_netcdf(
        "a.nc", engine="scipy"
    )
    image = io.read_image("a.nc")
    assert_array_equal(image.pixels, CUBE[..., 0])
    assert image.pixel_size[0] == pytest.approx(111_200 / 19, rel=0.01)


def test_vrts_may_be_nested_or_warped_and_their_sources_are_inputs():
    geotiff("maps/a & b.tif", CUBE[..., 0])
    envi("maps/c.dat")
    vrt("maps/inner.vrt", "c.dat")
    vrt("outer.vrt", "maps/a & b.tif", "maps/inner.vrt")
    assert_array_equal(io.read_image("outer.vrt").pixels, np.hstack([CUBE[..., 0]] * 2))
    with rasterio.open("maps/a & b.tif") as file, WarpedVRT(file, crs="EPSG:4326") as warped:
        rasterio.shutil.copy(warped, "warped.vrt", driver="VRT")
        assert_array_equal(io.read_image("warped.vrt").pixels, warped.read(1))
    vrt("itself.vrt", "itself.vrt")
    vrt("lost.vrt", "absent.tif")
    for name, message in [
        ("itself.vrt", "holds itself"),
        ("lost.vrt", "absent.tif, which does not"),
    ]:
        with pytest.raises(ValueError, match=message):
            io.read_image(name)


@pytest.fixture
def url(monkeypatch):
    """The address of a socket on this computer, to which nothing may connect."""
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/a.tif"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def tile_service(url):
    return (
        f'<GDAL_WMS><Service name="TMS"><ServerUrl>{url}/${{z}}/${{x}}/${{y}}</ServerUrl></Service>'
        "<DataWindow><UpperLeftX>0</UpperLeftX><UpperLeftY>20</UpperLeftY><LowerRightX>30"
        "</LowerRightX><LowerRightY>0</LowerRightY><TileLevel>0</TileLevel><SizeX>30</SizeX>"
        "<SizeY>20</SizeY></DataWindow><BandsCount>1</BandsCount></GDAL_WMS>"
    )


@pytest.mark.parametrize(
    "form", ["{}", "/vsicurl/{}", "/vsizip//vsicurl/{}/b.tif", 'NETCDF:"{}":x']
)
@pytest.mark.parametrize("name", ["a.vrt", "outer.vrt", "renamed.tif"])
def test_a_vrt_that_points_to_a_url_is_refused(url, form, name):
    vrt("a.vrt", form.format(url))
    vrt("renamed.tif", form.format(url))
    vrt("outer.vrt", "a.vrt")
    with pytest.raises(ValueError, match="No URL is followed"):
        io.read_image(name)


@pytest.mark.parametrize(
    "inside",
    [
        "<Overview><SourceFilename>{}</SourceFilename></Overview>",
        "<ComplexSource><SOURCEFILENAME>{}</SOURCEFILENAME></ComplexSource>",
        '<SimpleSource SourceFilename="{}"/>',
        "<SimpleSource><SourceFilename>service.xml</SourceFilename></SimpleSource>",
    ],
)
def test_no_other_part_of_a_vrt_leads_to_a_url(url, inside):
    Path("service.xml").write_text(tile_service(url))
    vrt("a.vrt", inside=inside.format(url))
    with pytest.raises(ValueError, match="points to"):
        io.read_image("a.vrt")


@pytest.mark.parametrize("sidecar", ["a.tif.msk", "a.tif.ovr", "a.tif.aux.xml"])
@pytest.mark.parametrize("name", ["a.tif", "reduced.vrt"])
def test_no_sidecar_leads_to_a_url(url, sidecar, name):
    geotiff("a.tif", CUBE[..., 0])
    vrt("reduced.vrt", "a.tif", width=7)
    vrt(sidecar, url)
    if sidecar.endswith(".xml"):
        link = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{url}</MDI></Metadata>'
        Path(sidecar).write_text(f"<PAMDataset>{link}</PAMDataset>")
    with pytest.raises(ValueError, match=r"not a TIFF|No URL is followed"):
        io.read_image(name)


def test_a_url_or_a_service_is_no_image(url):
    Path("service.tif").write_text(tile_service(url))
    for path, message in [
        (url, "no URL"),
        (f"/vsicurl/{url}", "no URL"),
        ("service.tif", "unknown"),
    ]:
        with pytest.raises(ValueError, match=message):
            io.read_image(path)
