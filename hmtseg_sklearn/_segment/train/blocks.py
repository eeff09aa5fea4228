"""Training the block network."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..._grid.labels import UNLABELLED
from ..._grid.planes import to_planes
from ..evidence.block_network import BlockNetwork, Perceptron, forward, with_context
from ..evidence.view import View
from ..model import run_stages
from .descent import Recipe, Samples, train
from .plan import Plan
from .textures import Fits
from .windows import Split, draw_pixels, pixel_budget

MAX_COPIES = 3
N_SAMPLES = 150_000
WIDTH, N_STEPS, RATE, NOISE, DRIFT = 64, 1500, 0.01, 0.2, 0.8
SHARE_POWER = 0.95


def train_block_networks(
    plan: Plan, split: Split, fits: Fits, limit: float, shares: np.ndarray, rng: np.random.Generator
) -> list[BlockNetwork]:
    """A network for each fold of ``split``."""
    blank = BlockNetwork((), SHARE_POWER * np.log(np.maximum(shares, 0.02)), limit)
    textures, stages = fits.textures(), fits.stages()
    room = pixel_budget(plan.n_classes, fits.layout.n_components)
    n_copies = np.clip(room // sum(x.codes.size for x in split.windows), 1, MAX_COPIES)
    jobs = [i for i in range(len(split.windows)) for _ in range(n_copies if plan.augment else 1)]
    counts = np.sum([split.windows[index].counts for index in jobs], axis=0)
    # Square roots give a rare class enough samples, without repeating its few pixels too often.
    batch = np.maximum(np.sqrt(counts) / np.sqrt(counts).sum(), 0.1 / plan.n_classes)
    rngs, draws = rng.spawn(len(jobs)), {}

    def describe(job: int) -> np.ndarray:
        window = split.windows[jobs[job]]
        # A network that saw one offset from the grid would rely on it, and on a JPEG's above all.
        down, across = rngs[job].integers(8, size=2) * plan.augment
        planes, missing = to_planes(window.image, fits.channels)
        padding = [(down, 0), (across, 0)]
        missing = None if missing is None else np.pad(missing, padding, "symmetric")
        view = View(np.pad(planes, [(0, 0), *padding], "symmetric"), missing, textures)
        limits = np.ceil(N_SAMPLES * batch * window.counts / counts) + 8
        rows, columns, weights = draw_pixels(window.codes, limits, rngs[job])
        blocks = (rows + down) >> blank.scale, (columns + across) >> blank.scale
        known = window.codes[rows, columns], np.full(len(rows), window.source), weights
        draws[job] = blocks, (*known, split.maps[jobs[job]][rows, columns])
        return blank.features(view, run_stages(stages, view))

    all_maps = plan.map(describe, range(len(jobs)), "Describing blocks")
    places = [draws[job][0] for job in range(len(jobs))]
    *known, folds = map(np.concatenate, zip(*(draws[j][1] for j in range(len(jobs))), strict=True))
    recipe = Recipe((WIDTH,), N_STEPS, RATE, NOISE, DRIFT, batch / batch.sum())
    rngs = rng.spawn(len(split.folds))

    def at_places(maps: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([x[:, *at].T for x, at in zip(maps, places, strict=True)])

    features = at_places(all_maps)

    def fit(index: int) -> BlockNetwork:
        fold = split.folds[index]
        kept = folds != (UNLABELLED - 1 if fold is None else fold)

        def learn(inputs: np.ndarray) -> Perceptron:
            layers = train(Samples(inputs, *known).where(kept), recipe, rngs[index])
            return Perceptron(*(np.ascontiguousarray(layer.T) for layer in layers))

        first = learn(features)
        context = (with_context(maps, forward([maps], first), blank.steps)[1] for maps in all_maps)
        return replace(blank, perceptrons=(first, learn(np.hstack([features, at_places(context)]))))

    return plan.map(fit, range(len(split.folds)), "Learning blocks")
