"""HMTTextureModel: its likelihood, EM and samples."""

import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from skimage import data
from sklearn.exceptions import ConvergenceWarning

from hmtseg_sklearn import DTCWTTransformer, HaarTransformer, HMTTextureModel
from hmtseg_sklearn._hmt import estimator as texture_model
from tests import naive
from tests.textures import PATCHES, stripes

GRASS = data.grass()[:96, :128]
NO_PRIORS = {"weight_prior": 0, "transition_prior": 0, "variance_prior": 0}


@pytest.mark.parametrize("dependence", ["tree", "none"])
def test_the_papers_likelihood_equals_enumeration(dependence):
    model = HMTTextureModel(2, n_levels=2, emission="gaussian", dependence=dependence).fit([GRASS])
    block = GRASS[8:12, 20:24].astype(float)
    _, coarse, fine = pywt.wavedec2(block, "haar", level=2)
    deviations = np.sqrt(model.covariances_[..., 0, 0]) / model.channel_basis_[0, 0]
    total = 0
    for subband in range(3):  # equation 9
        emissions = [
            norm.logpdf(details[subband], scale=deviations[level, subband, :, None, None])
            for level, details in enumerate([fine, coarse])
        ]
        chain = model.weights_[-1, subband], model.transitions_[:, subband]
        total += naive.enumerate_tree(emissions, *chain)[0]
    assert_allclose(model.score_blocks([block], 2)[0], [[total]], rtol=1e-5)
    assert_allclose(model.score_samples([block]), [total / 16], rtol=1e-5)
    rows_agree = np.allclose(model.transitions_[..., 0, :], model.transitions_[..., 1, :])
    assert rows_agree == (dependence == "none")


@pytest.mark.parametrize("emission", ["gaussian", "conditional"])
@pytest.mark.parametrize("dependence", ["tree", "none"])
@pytest.mark.parametrize("prior", [0.0, 30.0])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_em_never_lowers_its_objective(emission, dependence, prior):
    model = HMTTextureModel(3, emission=emission, dependence=dependence, max_iter=40, tol=0)
    model.set_params(**dict.fromkeys(NO_PRIORS, prior))
    model.fit([GRASS, data.brick()[:37, :51]])
    assert model.n_iter_ == len(model.objectives_) > 5
    assert np.diff(model.objectives_).min() > -1e-6  # the precision of float32 sums
    assert model.objectives_[-1] > model.objectives_[0] + 1e-3


def test_em_recovers_the_model_that_it_sampled_from():
    options = {"n_levels": 3, "emission": "gaussian", "max_pixels": 2**20, **NO_PRIORS}
    truth = HMTTextureModel(2, **options).fit([GRASS])
    truth.weights_[-1] = [0.6, 0.4]
    truth.transitions_[:] = [[0.9, 0.1], [0.25, 0.75]]
    truth.covariances_[..., 0, 0] = np.array([1.0, 3.0, 9.0])[:, None, None] * [1, 16]
    model = HMTTextureModel(2, **options).fit(truth.sample(4, (256, 256)))
    units = (truth.channel_basis_ / model.channel_basis_) ** 2
    assert_allclose(model.covariances_ * units, truth.covariances_, rtol=0.15)
    assert_allclose(model.transitions_, truth.transitions_, atol=0.03)
    assert_allclose(model.weights_[-1], truth.weights_[-1], atol=0.04)


def test_conditional_samples_have_the_textures_grain_and_likelihood():
    model = HMTTextureModel().fit([stripes(0, (192, 192))])
    samples = model.sample(2, (100, 130))
    assert samples.shape == (2, 100, 130)
    assert_array_equal(samples, model.sample(2, (100, 130)))
    assert not np.allclose(samples, model.sample(2, (100, 130), random_state=1))
    real = stripes(0, (100, 130), seed=5).astype(float)
    for axis in (-1, -2):
        assert_allclose(
            np.diff(samples, axis=axis).std(), np.diff(real, axis=axis).std(), rtol=0.15
        )
    assert_allclose(model.score(samples), model.score([real]), atol=0.1)
    colour = HMTTextureModel(2).fit([data.astronaut()[:64, :64]])
    assert colour.sample(shape=(9, 5)).shape == (1, 9, 5, 3)


@pytest.mark.parametrize("width", [2, 3, 7, 8, 10, 12, 16, 17, 30, 64])
def test_white_noise_scores_no_higher_than_its_entropy_allows(width):
    """A coefficient that could see itself, or its mirror image, would beat this bound."""
    rng, deviation = np.random.default_rng(width), 5
    train, test = rng.normal(0, deviation, (2, 40_000 // width, width))
    bound = -norm.entropy(scale=deviation) * (1 - 4**-3)
    for images in ([train], [test]), ([train.T], [test.T]):
        score = HMTTextureModel().fit(images[0]).score(images[1])
        assert bound - 0.06 < score < bound + 0.015


def test_scores_are_in_the_inputs_units():
    scores = [HMTTextureModel().fit([GRASS * gain]).score([GRASS * gain]) for gain in (1.0, 1e3)]
    assert_allclose(scores[0] - scores[1], np.log(1e3) * (1 - 4**-3), rtol=1e-4)


@pytest.mark.parametrize("wavelet", ["haar", "dtcwt"])
@pytest.mark.parametrize("emission", ["gaussian", "conditional"])
def test_blocks_add_up_and_tiles_change_nothing(wavelet, emission, monkeypatch):
    model = HMTTextureModel(2, wavelet=wavelet, emission=emission, n_levels=2).fit(PATCHES[:1])
    image = stripes(0, (150, 201))
    own, other = model.score_samples([image, stripes(1, (150, 201))])
    assert own > other
    [roots], [above] = model.score_blocks([image], 2), model.score_blocks([image], 5)
    assert (roots.shape, above.shape) == ((38, 51), (5, 7))
    assert_allclose(above[1, 2], roots[8:16, 16:24].sum(), rtol=1e-6)
    monkeypatch.setattr(texture_model, "TILE_SIZE", 64)
    assert_allclose(model.set_params(n_jobs=2).score_blocks([image], 2)[0], roots, rtol=1e-4)


def test_missing_pixels_are_left_out():
    image = GRASS.astype(float)
    holed = np.ma.masked_array(np.where(np.indices(image.shape)[1] < 64, image, 1e9))
    holed[:, 64:] = np.ma.masked
    model = HMTTextureModel().fit([holed])
    with_nan = holed.filled(np.nan)
    assert model.score([holed]) == HMTTextureModel().fit([with_nan]).score([with_nan])
    assert_array_equal(model.n_nodes_, HMTTextureModel().fit([image[:, :64]]).n_nodes_)
    assert np.isnan(model.score_blocks([with_nan], 3)[0][:, 8:]).all()
    assert np.isnan(model.score_samples([image * np.nan])[0])
    with pytest.raises(ValueError, match="missing"):
        HMTTextureModel().fit([image * np.nan])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_each_prior_pulls_its_own_parameters():
    def fit(**priors):
        return HMTTextureModel(2, **priors).fit([data.brick()[:64, :64]])

    assert_allclose(fit(weight_prior=1e7).weights_[-1], 0.5, atol=1e-3)
    assert_allclose(fit(transition_prior=1e7).transitions_, 0.5, atol=1e-3)
    assert np.abs(fit().transitions_ - 0.5).max() > 0.2
    gaps = [np.ptp(fit(variance_prior=x).coefficients_, axis=2).mean() for x in (1, 1e6)]
    assert gaps[1] < gaps[0] / 10


def test_a_warning_says_that_em_has_not_converged():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not HMTTextureModel(max_iter=2).fit([GRASS]).converged_
    assert HMTTextureModel().fit([GRASS]).converged_


def test_pyramids_choose_the_wavelet_and_depth():
    pyramids = DTCWTTransformer(n_levels=2, output="pyramid").fit_transform([GRASS])
    model = HMTTextureModel(2).fit(pyramids)
    assert (model.wavelet_, model.n_levels_) == (pyramids[0].wavelet, 2)
    assert model.score(pyramids) == model.score([GRASS])
    with pytest.raises(ValueError, match="wavelet"):
        model.score(HaarTransformer(output="pyramid").fit_transform([GRASS]))
    with pytest.raises(ValueError, match="wavelet='haar'"):
        HMTTextureModel(wavelet="haar").fit(pyramids)
    with pytest.raises(ValueError, match="haar"):
        model.sample()
