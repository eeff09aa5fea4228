"""Adding learned evidence to a model of likelihoods."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._grid.labels import UNLABELLED
from ..._grid.maps import column, softmax
from ..decode.calibration import OVERLAPPING_WEIGHTS
from ..evidence.block_network import BlockNetwork, forward, with_context
from ..evidence.view import View
from ..model import Model, Term, run_stages, total_costs
from .augment import mosaic_windows, shifted_windows
from .balance import CostMap
from .perceptron import draw_samples, train_perceptron
from .plan import Plan
from .textures import Fits, planes_of
from .validation import LIKELIHOOD, Blend, choose_blend, hold_back
from .windows import Window, block_codes

LEARNED = [Blend(0.0, 1.0, 0.0), Blend(0.0, 1.0, 0.3), Blend(0.3, 1.0, 1.0), Blend(1.0, 1.0, 1.6)]
# For scribbles and patches, whose held-back parts resemble the rest too much to be a test.
SPARSE = Blend(1.0, 0.25, 1.3)
# Shares of area count for a little less than Bayes' rule says, so that no rare class is swallowed.
SHARE_POWER, LEAST_SHARE = 0.95, 0.02


def learn_evidence(
    plan: Plan,
    model: Model,
    fits: Fits,
    windows: Sequence[Window],
    n_pixels: int,
    rng: np.random.Generator,
) -> Model:
    """Train the block network, then choose its blend and calibration on held-back blocks."""
    values = [np.abs(planes_of(x.pixels.pairs[:, 0], fits.channels)) for x in fits.samples]
    limit = 1.5 * float(max(np.quantile(x, 0.99, axis=1).max() for x in values)) + 1
    network = BlockNetwork((), _log_shares(windows), limit)
    dense = any(window.kind == "dense" for window in windows)
    patches = [window for window in windows if window.kind == "patch"]
    windows = [window for window in windows if window.kind != "patch"]
    if patches:
        windows += mosaic_windows(patches, rng)
    counts = np.sum([window.counts for window in windows], axis=0)
    held = hold_back([window.codes for window in windows], counts, rng) if dense else []
    n_originals = len(windows)
    if plan.augment:
        windows = shifted_windows(windows, n_pixels, rng)

    def read(window: Window) -> tuple[np.ndarray, np.ndarray]:
        view = View(window.image, model.textures)
        costs = run_stages([term.stage for term in model.terms], view)
        total = total_costs(model.terms, costs, network.scale, view.shape)
        return total, network.features(view, costs)

    all_costs, all_maps = zip(*plan.map(read, windows, "Describing"), strict=True)
    kept = all_codes = [window.codes for window in windows]
    if dense:  # copies of a window hold back the same pixels
        n_copies = len(windows) // n_originals
        held = [held[i // n_copies][-x.shape[0] :, -x.shape[1] :] for i, x in enumerate(all_codes)]
        kept = [np.where(mask, UNLABELLED, x) for x, mask in zip(all_codes, held, strict=True)]
    # The first perceptron does not see what is held back, so its scores there are a fair test.
    first = train_perceptron(*draw_samples([[maps] for maps in all_maps], kept, rng), rng)
    all_scores = plan.map(lambda maps: forward([maps], first), all_maps)
    pairs = list(zip(all_maps, all_scores, strict=True))
    inputs = plan.map(lambda pair: with_context(pair[0], pair[1], network.steps), pairs)
    second = train_perceptron(*draw_samples(inputs, all_codes, rng), rng)

    blend, calibration = SPARSE, tuple(OVERLAPPING_WEIGHTS)
    if dense:
        maps = [
            CostMap(costs, block_codes(np.where(mask, codes, UNLABELLED), network.scale))
            for costs, codes, mask in zip(all_costs, all_codes, held, strict=True)
        ]
        learned = [-np.log(softmax(scores + column(network.log_shares))) for scores in all_scores]
        blends = LEARNED + [LIKELIHOOD] * (plan.evidence == "auto")
        blend, calibration = choose_blend(plan, blends, maps, learned)
    tone, likelihood = model.terms
    terms = [tone, likelihood._replace(weight=blend.likelihood)]
    if blend.learned:
        terms.append(Term(replace(network, perceptrons=(first, second)), blend.learned))
    decoder = replace(model.decoder, smoothness=blend.smoothness, calibration=calibration)
    return Model(model.textures, tuple(terms), decoder)


def _log_shares(windows: Sequence[Window]) -> np.ndarray:
    """The classes' shares of area, which only dense masks show."""
    counts = np.sum([window.counts * (window.kind == "dense") for window in windows], axis=0)
    if not counts.all():
        return np.zeros(len(counts))
    return SHARE_POWER * np.log(np.maximum(counts / counts.sum(), LEAST_SHARE))
