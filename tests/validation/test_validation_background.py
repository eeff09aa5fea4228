"""Telling paint on 0 from a dense mask whose 0 is a class."""

import warnings

import numpy as np
import pytest
from skimage import data

from hmtseg_sklearn import BoundaryRefinementSegmenter
from hmtseg_sklearn._cli import main
from hmtseg_sklearn._validation.borders import border_visibility
from hmtseg_sklearn._validation.targets import check_targets
from hmtseg_sklearn.exceptions import BackgroundWarning
from tests.files import save

pytestmark = pytest.mark.filterwarnings("error")
ROWS, COLUMNS = np.indices((256, 256))
SIDES = 1 + (COLUMNS + 20 * np.sin(ROWS / 25) > 128)
DISC = np.hypot(ROWS - 128, COLUMNS - 128) < 102  # half of the image
NOISE = np.random.default_rng(0).normal(size=ROWS.shape)
LOOKS = {
    "textures": [data.gravel()[:256, :256], data.brick()[:256, :256], data.grass()[:256, :256]],
    "brightness": [level + 10 * NOISE for level in (60, 100, 140)],
    "grain": [spread * NOISE for spread in (1, 3, 9)],
}
PAINTED = {"disc": DISC, "upper half": ROWS < 128, "most": abs(ROWS - 128) < 90}


def check(image, mask, ignore_label="auto"):
    check_targets([mask], [mask.shape], ignore_label, True, None, [image[..., None]])


@pytest.mark.parametrize("looks", LOOKS)
@pytest.mark.parametrize("painted", PAINTED)
def test_the_same_mask_gets_a_warning_only_if_its_zero_is_not_in_the_image(looks, painted):
    mask = SIDES * PAINTED[painted]
    check(np.choose(mask, LOOKS[looks]), mask)
    with pytest.warns(BackgroundWarning, match="paint just stopped.*ignore_label=0"):
        check(np.choose(SIDES, LOOKS[looks]), mask)
    check(np.choose(SIDES, LOOKS[looks]), mask, ignore_label=None)


def test_paint_on_white_in_a_volume_with_missing_pixels():
    image = np.choose(SIDES, LOOKS["brightness"])
    image[100:110] = np.nan
    volume = np.ma.masked_greater(np.stack([image] * 20), 170)
    with pytest.warns(BackgroundWarning, match="ignore_label=255"):
        check(volume, np.stack([np.where(DISC, SIDES, 255)] * 20))


def test_an_image_that_shows_no_border_gives_no_evidence():
    check(np.zeros(ROWS.shape), SIDES * DISC)


def test_a_plain_edge_is_wholly_visible_and_a_line_through_noise_is_not():
    mask = np.digitize(COLUMNS, [80, 170])
    own, others = border_visibility([(NOISE + 50 * (mask == 2))[..., None]], [mask], 0)
    assert (own, others) == (pytest.approx(0, abs=0.3), 1)


def test_fit_and_the_command_warn(hmtseg, capsys):
    warnings.simplefilter("always")  # such a model is warned of its recall too
    image, mask = np.choose(SIDES, LOOKS["textures"]), (SIDES * DISC).astype(np.uint8)
    with pytest.warns(BackgroundWarning, match="ignore_label=0"):
        BoundaryRefinementSegmenter(evidence="robust").fit([image], [mask])
    save("a.png", image)
    save("mask.png", mask)
    assert main(["fit", "a.png", "--masks", "mask.png", "-o", "model"]) == 0
    assert "--ignore-label 0" in capsys.readouterr().err
