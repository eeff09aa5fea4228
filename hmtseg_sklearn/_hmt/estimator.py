"""The density estimator for one texture."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._compute.threads import serial_blas, thread_map, threads_for
from .._grid.labels import CODE_DTYPE, UNLABELLED, sum_children
from .._grid.maps import grid_shape
from .._grid.planes import Channels, Compression, to_planes
from .._grid.tiles import Tile, make_tiles
from .._persistence import ImageEstimator
from .._validation.acquisition import Acquisition, conform, learn_acquisition
from .._validation.images import Batch, check_images
from .._validation.parameters import MAX_SCALE, check_choice, check_number, generator
from .channels import fit_channels
from .em import Parameters, Settings
from .emissions import Layout, decompose
from .likelihood import at_scale, block_log_likelihoods, make_bank, observed_nodes
from .model import (
    MAX_LEVELS,
    N_PAIRS,
    Texture,
    TreeSettings,
    check_wavelet,
    choose_layout,
    fit_texture,
)
from .samples import Region, sample_pixels, without_missing
from .synthesis import sample_planes

MAX_STATES = 64
MAX_TRAINING_PIXELS = 2**24
MAX_SAMPLED_PIXELS = 2**28
TOLERANCES = {"conditional": 3e-3, "gaussian": 1e-4}
TILE_SIZE = 1024


class HMTTextureModel(DensityMixin, ImageEstimator):
    """A hidden Markov tree (HMT) of one texture's wavelet coefficients, trained by EM.

    Parameters
    ----------
    n_states : int, default=6
        Hidden states of a node, up to 64. The paper has 2.
    n_levels : int or None, default=None
        Levels of the tree, up to 8. None takes the pyramid's, if it has a depth, and otherwise 3;
        in a segmenter, a Gaussian tree then reaches ``coarse_scale``.
    wavelet : str or None, default=None
        ``"haar"``, ``"dtcwt"`` or ``"dtcwt:BIORT:QSHIFT"``. None takes the pyramid's, or Haar.
    emission : {"conditional", "gaussian"}, default="conditional"
        ``"gaussian"`` is the paper's: zero means and an independent tree for each subband.
        ``"conditional"`` has one tree, whose means are linear in the 3×3 scaling coefficients and
        the four causal neighbours of a node. Both model the channels jointly.
    dependence : {"tree", "none"}, default="tree"
        ``"none"`` is the paper's independent mixture model (IMM).
    weight_prior : float, default=1.0
        Pseudo-counts for each state of the roots, or of every level in the IMM.
    transition_prior : float, default=1.0
        Pseudo-counts for each pair of a parent's and a child's state.
    variance_prior : float, default=40.0
        Pseudo-nodes for each state that pull its regression and the shape of its covariance
        towards those of its whole level.
    max_pixels : int, default=65536
        Larger training sets are sampled down to about this many pixels.
    max_iter : int, default=200
        The most EM iterations.
    tol : float or None, default=None
        EM stops when iterations gain less than this, in nats per coefficient. None is 0.003 for
        conditional emissions, and 0.0001 for Gaussian ones, which have far less to gain.
    n_jobs : int or None, default=None
        Threads for scoring; -1 is all cores.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the choice of training pixels, and `sample`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_levels, n_trees, n_states)
        The prior of each state. Levels are finest first. There is one tree, or one a subband.
    transitions_ : ndarray of shape (n_levels - 1, n_trees, n_states, n_states)
        The paper's ε: the chance of a node's state (last axis) given its parent's.
    coefficients_ : ndarray of shape (n_levels, n_trees, n_states, n_targets, n_context)
        Each state's regression of a node's details on its context.
    covariances_ : ndarray of shape (n_levels, n_trees, n_states, n_targets, n_targets)
        The paper's σ², in the units of ``channel_basis_ @ (pixel - channel_centre_)``.
    channel_centre_, channel_basis_ : ndarray
        The map from pixels to the principal components of their channels.
    channel_compression_ : (origin, scale) or None
        In a segmenter of heavy-tailed images, pixels first become ``asinh((x - origin) / scale)``.
        Scores are then in those units.
    smooth_fill_ : bool
        Whether missing pixels are inpainted as context; False in models from format 1.
    lowpass_ : ndarray of shape (n_components, 3)
        Mean, deviation and neighbours' correlation of the lowpass, which only `sample` uses.
    n_nodes_ : ndarray of shape (n_levels,)
        How many nodes each level was fitted to.
    objectives_ : ndarray of shape (n_iter_,)
        The log posterior per coefficient at each iteration.
    wavelet_ : str
    n_levels_, n_channels_, n_iter_ : int
    converged_ : bool
    channel_names_, pixel_size_ : tuple or None
        Those of the training images, if they came from `io.read_image` with any.

    Examples
    --------
    >>> from skimage import data
    >>> from hmtseg_sklearn import HMTTextureModel
    >>> model = HMTTextureModel().fit([data.brick()[:256]])
    >>> brick, grass = model.score_samples([data.brick()[256:], data.grass()[256:]])
    >>> bool(brick > grass)
    True
    """

    def __init__(
        self,
        n_states: int = 6,
        *,
        n_levels: int | None = None,
        wavelet: str | None = None,
        emission: str = "conditional",
        dependence: str = "tree",
        weight_prior: float = 1.0,
        transition_prior: float = 1.0,
        variance_prior: float = 40.0,
        max_pixels: int = 2**16,
        max_iter: int = 200,
        tol: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_states = n_states
        self.n_levels = n_levels
        self.wavelet = wavelet
        self.emission = emission
        self.dependence = dependence
        self.weight_prior = weight_prior
        self.transition_prior = transition_prior
        self.variance_prior = variance_prior
        self.max_pixels = max_pixels
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to images or pyramids of one texture (equation 10). ``y`` is ignored."""
        settings, batch, rng = tree_settings(self), check_images(X), generator(self.random_state)
        acquisition = learn_acquisition(batch)
        batch = conform(batch, acquisition)
        regions = []
        for image in batch.images:
            codes = without_missing(image, np.broadcast_to(CODE_DTYPE(0), image.shape[:2]))
            if (codes != UNLABELLED).any():
                regions.append(Region(image, codes, 0))
        if not regions:
            raise ValueError("Every pixel of X is missing; pass images with finite values.")
        with serial_blas():
            channels = fit_channels([sample_pixels(regions, N_PAIRS, rng).pairs])
            layout = choose_layout(settings, batch, channels)
            texture = fit_texture(regions, channels, layout, settings, rng, "X")
        set_fitted(self, texture, channels, layout, acquisition, "EM")
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-likelihood of each image's detail coefficients, in nats per pixel.

        It is in the input's units. Blocks that are cut by the edge or hold missing pixels are left
        out of both the sum and the count; an image with no other blocks scores NaN.
        """
        scores = []
        for blocks, counts in self._score(self._check_images(X), None):
            n_nodes = counts.sum()
            # A full tree has this many nodes a pixel.
            density = (1 - 4.0**-self.n_levels_) / 3
            scores.append(blocks.sum() * density / n_nodes if n_nodes else np.nan)
        return np.array(scores)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(np.nanmean(self.score_samples(X)))

    def score_blocks(self, X: Any, scale: int) -> Any:
        """The log-likelihood of each block of ``2**scale`` pixels a side (equation 11), in nats.

        A block that the edge or missing pixels cut short is scaled up to a whole one's number of
        nodes, and one with no node is NaN.
        """
        batch = self._check_images(X)
        check_number("scale", scale, 1, MAX_SCALE, whole=True)
        n_whole = sum(4 ** (scale - level) for level in range(1, min(scale, self.n_levels_) + 1))
        scores = self._score(batch, scale)
        return batch.like_input([x * n_whole / np.where(n > 0, n, np.nan) for x, n in scores])

    def sample(
        self, n_samples: int = 1, shape: tuple[int, int] = (128, 128), random_state: Any = None
    ) -> np.ndarray:
        """Draw images, ``(n_samples, H, W)`` or ``(n_samples, H, W, C)``, from a Haar model.

        ``random_state`` defaults to the model's own.
        """
        check_is_fitted(self)
        if self.wavelet_ != "haar":
            raise ValueError('The DTCWT is redundant, so only wavelet="haar" can be sampled.')
        if np.shape(shape) != (2,):
            raise ValueError(f"shape must be (height, width); got {shape!r}.")
        for name, value in [("n_samples", n_samples), ("height", shape[0]), ("width", shape[1])]:
            check_number(name, value, 1, MAX_SAMPLED_PIXELS, whole=True)
        n_pixels = int(n_samples) * int(shape[0]) * int(shape[1])
        check_number("n_samples × height × width", n_pixels, 1, MAX_SAMPLED_PIXELS, whole=True)
        rng = generator(self.random_state if random_state is None else random_state)
        model = _tree_of(self), self._layout(), self.lowpass_
        images = np.empty((n_samples, *shape, self.n_channels_))
        for image in images:
            planes = sample_planes(*model, grid_shape(shape, self.n_levels_), rng)
            pixels = np.moveaxis(planes[:, : shape[0], : shape[1]], 0, -1)
            values = pixels @ np.linalg.pinv(self.channel_basis_).T + self.channel_centre_
            image[...] = self._channels().expand(values)
        return images[..., 0] if self.n_channels_ == 1 else images

    def _check_images(self, X: Any) -> Batch:
        check_is_fitted(self)
        batch = check_images(X, self.n_channels_, self.channel_names_)
        check_wavelet(batch, self._layout())
        return conform(batch, Acquisition(self.channel_names_, self.pixel_size_))

    def _restore(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        unknown = (
            {
                "channel_names_": None,
                "pixel_size_": None,
                "smooth_fill_": False,
                "channel_compression_": None,
            }
            if "weights_" in state
            else {}
        )
        return unknown | state

    def _channels(self) -> Channels:
        compression = self.channel_compression_ and Compression(*self.channel_compression_)
        return Channels(self.channel_centre_, self.channel_basis_, self.smooth_fill_, compression)

    def _layout(self) -> Layout:
        conditional = self.coefficients_.shape[-1] > 0
        return Layout(self.wavelet_, conditional, len(self.channel_basis_), self.n_levels_)

    def _score(self, batch: Batch, scale: int | None) -> list[np.ndarray]:
        """For each image, the blocks' log-likelihoods and how many nodes each holds."""
        layout, channels, bank = self._layout(), self._channels(), make_bank([_tree_of(self)])
        scale = scale or layout.n_levels
        log_gain = channels.log_gain * layout.n_details / layout.n_components
        out = [np.empty((2, *grid_shape(image.shape, scale))) for image in batch.images]

        def score_tile(job: tuple[int, Tile]) -> None:
            index, tile = job
            planes, missing = to_planes(batch.images[index][tile.outer], channels)
            shape = planes.shape[1:]
            observed = observed_nodes(shape, missing, layout.n_levels)
            maps = block_log_likelihoods(decompose(planes, layout), observed, shape, layout, bank)
            counts = np.zeros(shape, np.int32)
            for level in range(scale):
                counts = sum_children(counts) + (observed[level] if level < len(observed) else 0)
            _, inner, core = tile.at_scale(scale)
            blocks = at_scale(maps, scale)[0] + log_gain * counts
            out[index][:, *core] = blocks[inner], counts[inner]

        block = 2 ** max(scale, layout.n_levels)
        jobs = [
            (index, tile)
            for index, image in enumerate(batch.images)
            for tile in make_tiles(image.shape, TILE_SIZE, layout.reach, block)
        ]
        thread_map(score_tile, jobs, threads_for(batch.images, self.n_jobs))
        return out


def tree_settings(model: HMTTextureModel) -> TreeSettings:
    """Check the model's parameters."""
    check_number("n_states", model.n_states, 1, MAX_STATES, whole=True)
    check_number("n_levels", model.n_levels, 1, MAX_LEVELS, None, whole=True)
    check_choice("emission", model.emission, ["conditional", "gaussian"])
    check_choice("dependence", model.dependence, ["tree", "none"])
    for name in ["weight_prior", "transition_prior", "variance_prior"]:
        check_number(name, getattr(model, name), 0, 1e12, whole=False)
    check_number("tol", model.tol, 0, 1e12, None, whole=False)
    check_number("max_pixels", model.max_pixels, 4, MAX_TRAINING_PIXELS, whole=True)
    check_number("max_iter", model.max_iter, 1, 10**6, whole=True)
    priors = model.weight_prior, model.transition_prior, model.variance_prior
    tol = TOLERANCES[model.emission] if model.tol is None else model.tol
    em = Settings(int(model.n_states), model.dependence == "none", *priors, model.max_iter, tol)
    conditional = model.emission == "conditional"
    return TreeSettings(em, model.wavelet, conditional, model.n_levels, model.max_pixels)


def _tree_of(model: HMTTextureModel) -> Parameters:
    return Parameters(model.weights_, model.transitions_, model.coefficients_, model.covariances_)


def fitted_tree(model: HMTTextureModel, like: Any) -> Parameters:
    """The model's parameters, which must fit in beside the trees of ``like``."""
    tree = _tree_of(model)
    same_shapes = [x.shape for x in tree] == [x.shape for x in like.trees[0]]
    if not (same_shapes and np.array_equal(model.channel_basis_, like.channels.basis)):
        raise ValueError(
            "An HMT in estimators_ was fitted apart from the others, so their likelihoods cannot "
            "be compared. Fit the segmenter again."
        )
    return tree


def set_fitted(
    model: HMTTextureModel,
    texture: Texture,
    channels: Channels,
    layout: Layout,
    acquisition: Acquisition,
    name: str,
) -> HMTTextureModel:
    """Give the model its fitted attributes, and warn, by ``name``, if EM did not converge."""
    model.weights_, model.transitions_, model.coefficients_, model.covariances_ = map(
        np.copy, texture.parameters
    )
    model.objectives_, model.n_iter_ = texture.objectives, len(texture.objectives)
    model.converged_, model.n_nodes_ = texture.converged, texture.n_nodes
    model.channel_centre_, model.channel_basis_, model.smooth_fill_, compression = channels
    model.channel_compression_ = compression and tuple(compression)
    model.lowpass_, model.n_channels_ = texture.lowpass, len(channels.centre)
    model.wavelet_, model.n_levels_ = layout.wavelet, layout.n_levels
    model.channel_names_, model.pixel_size_ = acquisition
    if not texture.converged:
        message = f"{name} did not converge in {model.n_iter_} steps. Raise max_iter or tol."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return model
