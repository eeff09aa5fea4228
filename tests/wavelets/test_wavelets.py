"""The transforms against PyWavelets and the dtcwt package, and the pyramid that holds them."""

import logging
import pickle
import time
import warnings
from functools import partial
from itertools import product

import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose, assert_array_equal

from hmtseg_sklearn import Pyramid
from hmtseg_sklearn._wavelets import haar, wavelets
from hmtseg_sklearn._wavelets.dtcwt import BIORTS, QSHIFTS, SUBBANDS
from hmtseg_sklearn._wavelets.stages import run_stages

SHAPES = [(1, 1), (2, 2), (1, 64), (25, 31), (100, 100), (129, 255)]
both_wavelets = pytest.mark.parametrize("wavelet", ["haar", "dtcwt"])


@pytest.fixture
def package(monkeypatch):
    """The dtcwt package, with the two names that NumPy 2 dropped."""
    monkeypatch.setattr(np, "asfarray", lambda a, dtype=float: np.asarray(a, dtype), raising=False)
    monkeypatch.setattr(np, "issubsctype", np.issubdtype, raising=False)
    monkeypatch.setattr(logging, "warn", lambda message: None, raising=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import dtcwt
    return dtcwt


def noise(*shape, dtype=np.float64):
    return np.random.default_rng(sum(shape)).random(shape).astype(dtype)


@pytest.mark.parametrize(("biort", "qshift"), list(product(BIORTS, QSHIFTS)))
def test_dtcwt_matches_the_package_and_inverts(package, biort, qshift):
    for shape, dtype in product([(1, 1), (3, 70), (25, 31), (64, 100)], [np.float32, np.float64]):
        image = noise(*shape, dtype=dtype)
        ours = Pyramid(image, f"dtcwt:{biort}:{qshift}", 4)
        theirs = package.Transform2d(biort, qshift).forward(image.astype(float), 4)
        for level, due in zip(ours.highpasses, theirs.highpasses, strict=True):
            assert level.shape == due.shape
            # A single pixel has no detail, which leaves only its own size to compare with.
            assert_allclose(level, due, rtol=0, atol=1e-5 * max(abs(due).max(), image.size == 1))
        assert_allclose(ours.lowpass, theirs.lowpass, rtol=1e-5)
        assert_allclose(
            ours.reconstruct(), image, rtol=0, atol=1e-5 if dtype is np.float32 else 1e-7
        )


@pytest.mark.parametrize("qshift", QSHIFTS)
def test_edited_dtcwt_inverts_as_the_package_does(package, qshift):
    ours = Pyramid(noise(38, 52), f"dtcwt:near_sym_b:{qshift}", 3)
    for level in ours.highpasses:
        level *= noise(*level.shape)
    due = package.Transform2d("near_sym_b", qshift).inverse(
        package.Pyramid(ours.lowpass, ours.highpasses)
    )
    assert_allclose(ours.pixels(), due, rtol=0, atol=1e-12)


@pytest.mark.parametrize("shape", [*SHAPES, (700, 401)])
def test_haar_matches_pywavelets_and_inverts(shape):
    image = noise(*shape)
    ours, lowpass = Pyramid(image, "haar", 3, n_jobs=2), image
    for level in ours.highpasses:
        lowpass, due = pywt.dwt2(lowpass, "haar")
        assert_allclose(level, np.stack(due, axis=2), rtol=0, atol=1e-12)
    assert_allclose(ours.lowpass, lowpass)
    assert_allclose(ours.reconstruct(), image, rtol=0, atol=1e-12)


@pytest.mark.parametrize("subband", range(6))
def test_dtcwt_subbands_are_named_for_the_edges_they_see(subband):
    rows, columns = np.mgrid[:64, :64] - 31.5
    angle = np.radians(int(SUBBANDS[subband]))
    edge = np.tanh(rows * np.cos(angle) + columns * np.sin(angle))
    energy = np.square(abs(Pyramid(edge, "dtcwt").highpasses[2][2:-2, 2:-2])).sum(axis=(0, 1))
    assert energy.argmax() == subband


@both_wavelets
def test_channels_are_transformed_apart_on_any_number_of_threads(wavelet):
    image = noise(600, 530, 2, dtype=np.float32)
    colour, grey = Pyramid(image, wavelet, n_jobs=2), Pyramid(image[:, :, 1], wavelet)
    for both, one in zip(colour.highpasses, grey.highpasses, strict=True):
        assert_array_equal(both[..., 1], one)
    assert_array_equal(colour.lowpass[..., 1], grey.lowpass)
    assert_allclose(colour.reconstruct(), image, rtol=0, atol=1e-5)


@both_wavelets
def test_pixels_follow_edits(wavelet):
    image = noise(20, 27)
    pyramid = Pyramid(image, wavelet)
    assert pyramid.pixels() is image
    assert len(pyramid.highpasses) == 3
    assert pyramid.pixels() is image
    pyramid.highpasses = [2 * level for level in pyramid.highpasses]
    pyramid.lowpass *= 2
    assert_allclose(pickle.loads(pickle.dumps(pyramid)).pixels(), 2 * image, rtol=0, atol=1e-12)
    pyramid.highpasses.pop()
    with pytest.raises(ValueError, match="keep the shapes"):
        pyramid.pixels()


@both_wavelets
def test_only_missing_pixels_come_back_missing(wavelet):
    image = noise(40, 45, 3)
    image[:5] = image[20, 20, 1] = np.nan
    missing = np.isnan(image).any(axis=2)
    for holed in [image, np.ma.array(np.nan_to_num(image, nan=np.inf), mask=np.isnan(image))]:
        pyramid = Pyramid(holed, wavelet)
        assert all(np.isfinite(level).all() for level in pyramid.highpasses)
        assert pyramid.pixels() is holed
        rebuilt = pyramid.reconstruct()
        assert np.isnan(rebuilt[missing]).all()
        assert_allclose(rebuilt[~missing], image[~missing], rtol=0, atol=1e-12)
    assert np.isnan(Pyramid(np.full((5, 5), np.nan), wavelet).reconstruct()).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_tree_details_lie_on_the_block_grid(package, shape):
    planes = noise(2, *shape, dtype=np.float32)
    padded = np.pad(planes[1], [(0, -side % 8) for side in shape], mode="symmetric")
    theirs = package.Transform2d().forward(padded.astype(float), 3).highpasses
    for level, details in enumerate(wavelets.tree_details(planes, "dtcwt", 3), 1):
        height, width = (-(-side // 2**level) for side in shape)
        assert details.shape == (6, 4, height, width)
        assert details.dtype == np.float32 and details.flags.c_contiguous
        due = np.moveaxis(theirs[level - 1][:height, :width], 2, 0)
        assert_allclose(details[:, 1] + 1j * details[:, 3], due, rtol=0, atol=1e-5)
    scaling = planes
    for details in wavelets.tree_details(planes, "haar", 3):
        due, scaling = haar.analyse(scaling)
        assert_array_equal(details, due)


@pytest.mark.parametrize("wavelet", ["haar", "dtcwt", "dtcwt:near_sym_b:qshift_d"])
@pytest.mark.parametrize("n_levels", [1, 2, 3])
def test_a_node_sees_as_far_as_its_reach(wavelet, n_levels):
    impulses = np.eye(256, dtype=np.float32)[:, None, :]
    details = wavelets.tree_details(impulses, wavelet, n_levels)[-1][..., 0, 128 >> n_levels]
    seen = np.flatnonzero(details.reshape(-1, 256).any(axis=0))
    farthest = max(128 - seen[0], seen[-1] + 1 - 128 - 2**n_levels)
    assert farthest <= wavelets.reach(wavelet, n_levels) <= 1.15 * farthest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"wavelet": "db4"}, "wavelet must be"),
        ({"wavelet": None}, "wavelet must be"),
        ({"wavelet": "dtcwt:legall"}, "wavelet must be"),
        ({"wavelet": "dtcwt:legall:../qshift_a"}, "qshift must be one of"),
        ({"wavelet": "dtcwt:near_sym_b_bp:qshift_b_bp"}, "cannot be inverted"),
        ({"n_levels": 40}, "limit"),
        ({"image": np.ones(4)}, "one real image"),
    ],
)
def test_pyramid_refuses(arguments, message):
    with pytest.raises(ValueError, match=message):
        Pyramid(**{"image": np.eye(4), **arguments})


def test_stages_run_in_turn_and_a_failure_is_raised():
    log = []

    def job(stage, seconds):
        time.sleep(seconds)
        log.append(stage)

    stages = [[partial(job, stage, seconds) for seconds in (0.02, 0, 0)] for stage in range(3)]
    run_stages(stages, 4)
    assert log == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    with pytest.raises(ZeroDivisionError):
        run_stages([[lambda: 1 / 0], *stages], 2)
