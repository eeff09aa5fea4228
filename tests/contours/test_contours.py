"""The contour extractor on shapes of known geometry, and on awkward images."""

from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data

from hmtseg_sklearn import GHMTContourExtractor
from hmtseg_sklearn._contours import search
from hmtseg_sklearn._contours.texture import greatest
from tests.contours.shapes import f_measure, make_shape, segment_errors

SHAPES = [make_shape(seed, (150, 171)) for seed in range(4)]
SHAPE = SHAPES[0]
PHOTO = data.camera()[60:260, 130:341]


def extract(image, **parameters):
    return GHMTContourExtractor(**parameters).fit_transform([image])[0]


def noisy(image, sigma, seed=0):
    return image + np.random.default_rng(seed).normal(0, sigma, image.shape)


def overlap(one, other):
    return ((one > 0) & (other > 0)).sum() / ((one > 0) | (other > 0)).sum()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_clean_shape_gives_one_exact_closed_contour(shape):
    sketch, segments = extract(shape.image), extract(shape.image, output="segments")
    degrees, pixels = segment_errors(segments, shape)
    assert f_measure(sketch, shape) >= 0.99
    assert np.median(degrees) <= 2 and np.median(pixels) <= 0.2
    assert pixels.max() < 1.5  # no ghosts
    assert ndimage.label(sketch == 0)[1] == 2  # an inside and an outside
    assert ((segments[:, 4] > 0.5) & (segments[:, 4] <= 1)).all()


def test_noise_of_half_the_contrast_is_overcome():
    for seed, shape in enumerate(SHAPES):
        assert f_measure(extract(noisy(shape.image, 0.5, seed)), shape) >= 0.95


def test_the_tree_beats_deciding_each_block_alone():
    def score(**parameters):
        sketches = (extract(noisy(s.image, 1, k), **parameters) for k, s in enumerate(SHAPES))
        return np.mean(list(map(f_measure, sketches, SHAPES)))

    assert score() > 0.05 + max(score(n_levels=1, edge_cost=cost) for cost in (-2, -1, 0, 1.5))


@pytest.mark.parametrize(
    "parameters",
    [
        {"scale": 1},
        {"scale": 3},
        {"n_levels": 5},
        {"n_angles": 8, "n_offsets": 5},
        {"n_angles": 20, "n_offsets": 12},
        {"sigma": 0.1},
    ],
    ids=str,
)
def test_other_settings_follow_the_shape(parameters):
    assert f_measure(extract(noisy(SHAPE.image, 0.1), **parameters), SHAPE) >= 0.97


@pytest.mark.parametrize("scale", [4, 5, 6])
def test_coarse_scales_place_a_straight_edge(scale):
    rows, columns = np.indices((8 * 2**scale,) * 2) - 4 * 2**scale
    segments = extract(0.8 * rows + 0.6 * columns > 3, scale=scale, output="segments")
    middles = (segments[:, :2] + segments[:, 2:4]) / 2 - 4 * 2**scale
    assert 6 <= len(segments) <= 12
    assert np.median(abs(middles @ [0.8, 0.6] - 3)) < 0.02 * 2**scale


def test_sigma_and_edge_cost_set_the_sensitivity():
    counts = [
        len(extract(PHOTO, output="segments", **parameters))
        for parameters in [{}, {"edge_cost": 5}, {"sigma": 40}, {"sigma": 1e4}]
    ]
    assert counts[0] > max(counts[1:3]) >= min(counts[1:3]) > counts[3] == 0


def test_noise_flatness_and_shading_give_next_to_nothing():
    rows, columns = np.indices((256, 256))
    for image in [
        noisy(0 * rows, 1),
        noisy(np.zeros((256, 256, 3)), 1),
        np.full((256, 256), 7),
        rows + 0.3 * columns,
        np.uint8(rows / 3 + columns / 10),
        np.exp(-((rows - 128) ** 2 + (columns - 128) ** 2) / 4000),
    ]:
        assert np.mean(extract(image) > 0) < 1e-3


def test_noise_stays_empty_where_most_of_the_image_is_blank():
    image = np.pad(noisy(np.zeros((256, 256)), 1), [(400, 0), (0, 0)])
    assert np.mean(extract(image)[416:] > 0) < 1e-3


def checkerboard(side, shift=0, degrees=0, size=96):
    rows, columns = (np.indices((4 * size, 4 * size)) + 0.5) / 4 + shift
    turned = (rows + 1j * columns) * np.exp(1j * np.radians(degrees))
    squares = (turned.real // side + turned.imag // side) % 2
    return squares.reshape(size, 4, size, 4).mean(axis=(1, 3))


def assert_outlined(image, drawn, tolerance=2):
    steps = ndimage.morphological_gradient(image, 3) > 0.25
    assert drawn.any() and steps[drawn].mean() > 0.98
    assert np.mean(ndimage.distance_transform_edt(~drawn)[steps] <= tolerance) > 0.95


@pytest.mark.parametrize("side", [8, 9, 10, 12])
@pytest.mark.parametrize(("shift", "degrees"), [(0, 0), (1, 0), (2, 0), (0.5, 0), (0, 25)])
def test_close_clean_contours_are_not_taken_for_texture(side, shift, degrees):
    board = checkerboard(side, shift, degrees)
    assert_outlined(board, extract(board) > 0.5)


def test_close_contours_are_found_in_noise_in_colour_and_at_a_coarser_scale():
    board, wide = checkerboard(10), checkerboard(20, size=192)
    assert_outlined(board, extract(noisy(board, 0.02)) > 0)
    assert_outlined(board, extract(np.dstack([board, 1 - board, 0 * board])) > 0.5)
    assert_outlined(wide, extract(wide, scale=3) > 0.5, tolerance=4)
    for detailed in (checkerboard(8), data.brick()):  # scale 4 asks for large outlines alone
        assert extract(detailed, scale=4).max() < 0.5


def test_a_patch_of_close_contours_leaves_the_others_as_they_were():
    image = np.pad(SHAPE.image, [(0, 0), (0, 150)])
    plain = extract(image, output="segments")
    image[30:110, 210:290] = checkerboard(8, size=80)
    segments = extract(image, output="segments")
    assert_allclose(segments[segments[:, 1] < 171, :4], plain[:, :4], rtol=0, atol=0.01)
    assert_outlined(image[:, 171:], extract(image)[:, 171:] > 0.5)
    assert np.isfinite(extract(image, output="features")).all()


def test_states_hold_the_true_line_at_every_scale():
    angle, rows, columns = 0.4, *np.indices((128, 128))
    image = np.clip(rows * np.cos(angle) + columns * np.sin(angle) - 80 + 0.5, 0, 1)
    extractor = GHMTContourExtractor().fit([image])
    for refine, blocks, degrees in [(False, 0.2, 15), (True, 0.04, 3)]:
        [states] = extractor.edge_states([image], refine=refine)
        assert list(states) == [2, 3, 4]
        for scale, lines in states.items():
            centres = (np.indices(lines.shape[:2]) + 0.5) * 2**scale - 0.5
            offsets = 80 - centres[0] * np.cos(angle) - centres[1] * np.sin(angle)
            crossed = (abs(offsets) < 2**scale / 2) & (abs(centres[1] - 64) < 32)
            assert_allclose(lines[crossed, 0], offsets[crossed], rtol=0, atol=blocks * 2**scale)
            assert_allclose(lines[crossed, 1], angle, rtol=0, atol=np.radians(degrees))
            assert np.isnan(lines[abs(offsets) > 2 * 2**scale]).mean() > 0.98


def test_features_measure_length_curvature_and_angle():
    radii = np.hypot(*(np.indices((128, 128)) - 63.3))
    images = [np.clip(40.5 - radii, 0, 1), np.tri(90), np.zeros((5, 9)), np.full((9, 9), np.nan)]
    extractor = GHMTContourExtractor(output="features").set_output(transform="pandas")
    disc, diagonal, flat, void = (row for _, row in extractor.fit_transform(images).iterrows())
    assert disc["density"] == pytest.approx(2 * np.pi * 40 / 128**2, rel=0.01)
    assert disc["curvature"] == pytest.approx(1 / 40, rel=0.05)
    assert disc["end_density"] == 0
    assert diagonal["density_135"] > 0.85 * diagonal["density"]
    assert (flat == 0).all() and void.isna().all()


def test_tiles_and_threads_leave_no_seams(monkeypatch):
    image = data.camera()[:400, :450]
    whole = extract(image)
    monkeypatch.setattr(search, "TILE_SIZE", 128)
    tiled = extract(image)
    assert overlap(whole, tiled) > 0.995
    assert_array_equal(extract(image, n_jobs=2), tiled)


@pytest.mark.parametrize("size", [(25, 31), (129, 255), (100, 100)])
def test_contours_reach_the_last_row_and_column(size):
    image = np.zeros(size)
    image[size[0] // 2 :] = 1
    for picture in (image, image.T):
        sketch, segments = extract(picture), extract(picture, output="segments")
        assert sketch.shape == picture.shape
        assert (sketch > 0).any(axis=int(picture is not image)).all()
        ends = segments[:, :4].reshape(-1, 2)
        assert (ends >= -0.5).all() and (ends <= np.subtract(picture.shape, 0.5)).all()


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (1, 64), (64, 1), (3, 5)])
def test_tiny_images_give_a_valid_sketch(size):
    sketch = extract(noisy(np.zeros(size), 1))
    assert sketch.shape == size and ((sketch >= 0) & (sketch <= 1)).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x / 255,
        lambda x: x.astype(np.uint16) * 257,
        lambda x: x * 1e-8,
        lambda x: x * 1e200,
        lambda x: np.float32(x) + 30000,
        lambda x: 255 - x,
        lambda x: np.dstack([x] * 3),
        lambda x: np.dstack([x, x, x, np.full_like(x, 255)]),
        lambda x: np.dstack([x] * 12),
    ],
)
def test_range_and_redundant_channels_change_nothing(change):
    assert_allclose(extract(change(PHOTO)), extract(PHOTO), rtol=0, atol=1e-3)


def test_an_edge_of_colour_alone_is_found():
    colour = noisy(np.dstack([SHAPE.image, 1 - SHAPE.image, 0 * SHAPE.image]), 0.3)
    bands = noisy(SHAPE.image[..., None] * np.linspace(-1, 1, 12), 0.5)
    assert f_measure(extract(colour), SHAPE) >= 0.99
    assert f_measure(extract(bands), SHAPE) >= 0.99


@pytest.mark.parametrize("sigma", [0, 0.1])
def test_a_hot_pixel_leaves_the_contour_strong(sigma):
    image = noisy(SHAPE.image, sigma)
    image[5, 5] = 1e30
    assert f_measure(extract(image) > 0.5, SHAPE) >= 0.97


def test_a_small_thing_in_a_large_flat_image_is_outlined():
    image = np.zeros((1500, 1500), bool)
    image[700:712, 800:812] = True
    rows, columns = np.nonzero(extract(image))
    assert len(rows) > 30 and abs(rows - 705.5).max() < 9 and abs(columns - 805.5).max() < 9


def test_only_missing_pixels_are_marked_and_holes_have_no_outline():
    image = noisy(SHAPE.image + 5, 0.1)
    missing = np.random.default_rng(0).random(image.shape) < 0.02
    missing[:16] = missing[:, -9:] = missing[64:85, 70:96] = True
    sketch = extract(np.where(missing, np.nan, image))
    assert_array_equal(np.isnan(sketch), missing)
    assert f_measure(np.nan_to_num(sketch), SHAPE) >= 0.99
    assert_array_equal(extract(np.ma.array(np.where(missing, np.inf, image), mask=missing)), sketch)
    assert np.isnan(extract(np.full((20, 20), np.nan))).all()
    assert np.isnan(extract(np.ma.masked_all((20, 20), np.uint8))).all()


def test_svg_holds_the_segments_and_keeps_text_as_text():
    segments = extract(SHAPE.image, output="segments")
    svg = GHMTContourExtractor.to_svg(segments, SHAPE.image.shape, "=<script>&é\x00")
    root = ElementTree.fromstring(svg.encode())
    assert root.find("{*}title").text == "=<script>&é?"
    assert (root.get("width"), root.get("height")) == ("171", "150")
    drawn = [
        [float(line.get(key)) for key in ("y1", "x1", "y2", "x2")]
        for line in root.findall("{*}line")
    ]
    assert_allclose(drawn, segments[np.argsort(segments[:, 4]), :4], rtol=0, atol=0.0051)
    assert "<line" not in GHMTContourExtractor.to_svg(np.empty((0, 5)), (4, 4, 3))


@pytest.mark.parametrize(
    ("segments", "shape", "message"),
    [
        (np.ones((1, 3, 5)), (9, 9), "for one image"),
        (np.full((3, 5), np.nan), (9, 9), "finite"),
        (np.ones((3, 5)), 9, "shape must be"),
        (np.ones((3, 5)), ('"><a', 9), "must be an integer"),
    ],
)
def test_svg_refuses(segments, shape, message):
    with pytest.raises(ValueError, match=message):
        GHMTContourExtractor.to_svg(segments, shape)


def assorted(colour):
    """Small images of like and unlike sizes, with flat, holed and crowded ones among them."""
    rng, photo = np.random.default_rng(0), data.astronaut().astype(float)
    images = []
    for height, width in [(32, 32)] * 6 + [(1, 1), (200, 190), *rng.integers(3, 50, (30, 2))]:
        row, column = rng.integers(0, 300, 2)
        images.append(photo[row : row + height, column : column + width].copy())
    images[1][5:20, 3:12] = images[2][:] = np.nan
    images[3][:], images[4][:] = 7, images[4][..., :1]
    images += [np.dstack([checkerboard(side, size=48)] * 3) for side in (8, 9)]
    return images if colour else [image[..., 0] for image in images]


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"output": "segments"}, {"output": "features"}, {"scale": 1, "n_levels": 1}],
    ids=str,
)
def test_an_image_gives_the_same_alone_as_in_any_batch(colour, parameters):
    images = assorted(colour)
    extractor = GHMTContourExtractor(**parameters, n_jobs=2).fit(images)
    states = extractor.edge_states(images, refine=True)
    for image, result, grids in zip(images, extractor.transform(images), states, strict=True):
        assert_array_equal(result, extract(image, **parameters))
        for scale, grid in extractor.edge_states([image], refine=True)[0].items():
            assert_array_equal(grids[scale], grid)


@pytest.mark.parametrize("shape", [(3, 1, 1), (2, 3, 20), (1, 17, 12)])
def test_the_greatest_nearby_and_mirroring_equal_scipys_and_numpys(shape):
    values = np.random.default_rng(0).random(shape)
    assert_array_equal(greatest(values, 9), ndimage.maximum_filter(values, (1, 9, 9)))
    padded = np.empty(np.add(shape, (0, 14, 9)))
    search._mirror_into(padded, values)
    assert_array_equal(padded, np.pad(values, [(0, 0), (0, 14), (0, 9)], mode="symmetric"))
