"""Training a perceptron by Adam, on samples that are made noisy and partly hidden."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...._compute.jit import kernel
from ...._compute.lanes import LANES, aligned, load, prefetch, splat, store, whole_vectors
from ...._compute.products import add_product
from ...._grid.tiles import round_up

f32 = np.float32
u64 = np.uint64  # an unsigned index is not checked for being negative
BATCH = 256
WIDEST = 16  # lanes of any processor, which every layer is padded to
WEIGHT_DECAY = 0.05
N_NOISES = 2048  # rows in the table that each step's noise is drawn from
MAX_DRIFTS = 64


class Samples(NamedTuple):
    features: np.ndarray  # (n, n_features)
    classes: np.ndarray
    sources: np.ndarray  # the image of each
    weights: np.ndarray  # how often each is drawn, relative to the rest of its class

    def where(self, kept: slice) -> "Samples":
        return Samples(*(part[kept] for part in self))


class Recipe(NamedTuple):
    widths: tuple[int, ...]  # of the hidden layers
    n_steps: int
    rate: float
    noise: float  # on each feature, in its deviations within a class
    class_shares: np.ndarray  # of each batch
    masks: np.ndarray | None = None  # rows of 0 and 1, of which one multiplies each sample
    start: Sequence[np.ndarray] | None = None  # layers to go on from


@kernel("contract", "reassoc")
def _find_gradient(
    widths: np.ndarray,
    weights: np.ndarray,
    classes: np.ndarray,
    n_classes: int,
    units: np.ndarray,
    errors: np.ndarray,
    transposed: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Of the mean cross-entropy, for the batch that ``units`` starts with.

    ``units`` and ``errors`` hold a ``(BATCH, width)`` matrix for each layer. ``weights`` holds each
    layer's ``(n_inputs, n_outputs)`` matrix, then its biases.
    """
    w = at = np.int64(0)
    for layer in range(len(widths) - 1):
        n_in, n_out = widths[layer], widths[layer + 1]
        to = at + BATCH * n_in
        for j in range(0, n_out, LANES):
            biases = load(weights, (w + n_in * n_out + j,))
            for i in range(BATCH):
                store(units, (to + i * n_out + j,), biases)
            left = units, at, n_in, 1
            add_product(left, (weights, w + j, n_out), (units, to + j, n_out), BATCH, n_in)
        if layer < len(widths) - 2:
            out = units[to : to + BATCH * n_out]
            for j in range(len(out)):
                out[j] = max(out[j], f32(0)) + f32(0)
        w, at = w + (n_in + 1) * n_out, to

    for i in range(BATCH):
        first = at + i * widths[-1]
        top, total = units[first], f32(0)
        for k in range(n_classes):
            top = max(top, units[u64(first + k)])
        for k in range(n_classes):
            errors[u64(first + k)] = np.exp(max(units[u64(first + k)] - top, f32(-20)))
            total += errors[u64(first + k)]
        for k in range(n_classes):
            error = errors[u64(first + k)] / total - f32(k == classes[i])
            errors[u64(first + k)] = error * f32(1 / BATCH)

    for j in range(len(gradient)):
        gradient[j] = 0
    for layer in range(len(widths) - 2, -1, -1):
        n_in, n_out = widths[layer], widths[layer + 1]
        w, to, at = w - (n_in + 1) * n_out, at, at - BATCH * n_in
        for j in range(0, n_out, LANES):
            biases = splat(0)
            for i in range(BATCH):
                biases = biases + load(errors, (to + i * n_out + j,))
            store(gradient, (w + n_in * n_out + j,), biases)
            left = units, at, 1, n_in
            add_product(left, (errors, to + j, n_out), (gradient, w + j, n_out), n_in, BATCH)
        if layer == 0:
            break
        for i in range(n_in):
            for j in range(n_out):
                transposed[j * n_in + i] = weights[w + i * n_out + j]
        own, active = errors[at:to], units[at:to]
        for j in range(len(own)):
            own[j] = 0
        for j in range(0, n_in, LANES):
            left = errors, to, n_out, 1
            add_product(left, (transposed, j, n_in), (errors, at + j, n_in), BATCH, n_out)
        for j in range(len(own)):
            own[j] *= f32(active[j] > 0)


@kernel("contract")
def _descend(
    tables: tuple[np.ndarray, np.ndarray, np.ndarray],
    picks: tuple[np.ndarray, np.ndarray, np.ndarray],
    classes: np.ndarray,
    n_classes: int,
    rates: np.ndarray,
    widths: np.ndarray,
    state: np.ndarray,
    buffers: np.ndarray,
) -> None:
    """``picks`` holds the ``[step, sample]`` rows to combine, of the samples, noises and masks."""
    weights, gradient, mean, square, transposed = state[0], state[1], state[2], state[3], state[4]
    samples, noises, masks = tables
    for step in range(len(rates)):
        for i in range(BATCH):
            sample, noise, mask = picks[0][step, i], picks[1][step, i], picks[2][step, i]
            later = picks[0][min(step + 1, len(rates) - 1), i]
            for j in range(0, widths[0], LANES):
                prefetch(samples, (later, j))
                noisy = load(samples, (sample, j)) + load(noises, (noise, j))
                store(buffers, (0, i * widths[0] + j), noisy * load(masks, (mask, j)))
        _find_gradient(
            widths, weights, classes[step], n_classes, buffers[0], buffers[1], transposed, gradient
        )
        kept = f32(1 - rates[step] * WEIGHT_DECAY)
        rate = f32(rates[step] * np.sqrt(1 - 0.99 ** (step + 1.0)) / (1 - 0.9 ** (step + 1.0)))
        for j in range(len(weights)):
            # The tiny terms keep the averages of idle weights from becoming slow subnormals.
            mean[j] += f32(0.1) * (gradient[j] - mean[j]) + f32(1e-20)
            square[j] += f32(0.01) * (gradient[j] * gradient[j] - square[j]) + f32(1e-20)
        for j in range(len(weights)):
            weights[j] = weights[j] * kept - rate * mean[j] / (np.sqrt(square[j]) + f32(1e-8))


def train(samples: Samples, recipe: Recipe, rng: np.random.Generator) -> list[np.ndarray]:
    """Each layer's ``(n_inputs, n_outputs)`` weights, then its biases.

    The outputs are log posteriors under equal class priors, up to a constant. A feature is scaled
    by the mean of its masks, as after dropout.
    """
    features, n_classes = samples.features, len(recipe.class_shares)
    some = features[:: len(features) // 4096 + 1]
    centre, spread = some.mean(axis=0), some.std(axis=0) + f32(1e-2)
    padded = whole_vectors(features, WIDEST)
    samples = samples._replace(features=padded[:, : len(centre)])
    samples.features[...] -= centre
    samples.features[...] /= spread
    masks = np.ones((1, len(centre)), f32) if recipe.masks is None else recipe.masks.astype(f32)
    noises = _noises(samples, recipe, rng)
    tables = padded, whole_vectors(noises, WIDEST), whole_vectors(masks, WIDEST)

    size = recipe.n_steps, BATCH
    chances = samples.weights * _class_factors(samples, recipe.class_shares)[samples.classes]
    # Evenly spaced draws see each sample as nearly as possible as often as it deserves.
    ends = np.cumsum(chances)
    n_draws = np.diff((ends * (np.prod(size) / ends[-1]) + 0.5).astype(int), prepend=0)
    rows = rng.permutation(np.repeat(np.arange(len(ends)), n_draws)).reshape(size)
    picks = rows, rng.integers(N_NOISES, size=size), rng.integers(len(masks), size=size)
    steps = np.arange(recipe.n_steps)
    rates = recipe.rate * np.minimum(np.minimum(2.02 - 2 * steps / len(steps), (steps + 1) / 20), 1)

    sizes = [len(centre), *recipe.widths, n_classes]
    widths = np.array([round_up(n, WIDEST) for n in sizes])
    state = aligned((5, sum((a + 1) * b for a, b in pairwise(widths))))
    buffers = aligned((2, BATCH * widths.sum()))
    state[...] = buffers[...] = 0
    layers = _layers(state[0], widths, sizes)
    scales = (masks.mean(axis=0) / spread)[:, None]
    if recipe.start:
        for layer, values in zip(layers, recipe.start, strict=True):
            layer[...] = values
        layers[1] += centre @ layers[0]
        layers[0] /= scales
        layers[-1] += np.log(recipe.class_shares)
    else:
        for weights in layers[::2]:
            weights[...] = rng.standard_normal(weights.shape) / np.sqrt(len(weights))
    _descend(
        tables, picks, samples.classes[rows].astype(int), n_classes, rates, widths, state, buffers
    )

    layers[0] = layers[0] * scales
    layers[1] = layers[1] - centre @ layers[0]
    layers[-1] = layers[-1] - np.log(recipe.class_shares)
    return [np.array(layer, f32) for layer in layers]


def _layers(flat: np.ndarray, widths: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """Views of the weights and biases, without their padding."""
    layers = []
    for (n_in, n_out), (a, b) in zip(pairwise(widths), pairwise(sizes), strict=True):
        matrix, flat = flat[: (n_in + 1) * n_out].reshape(-1, n_out), flat[(n_in + 1) * n_out :]
        layers += [matrix[:a, :b], matrix[-1, :b]]
    return layers


def _class_factors(samples: Samples, shares: np.ndarray) -> np.ndarray:
    return shares / np.maximum(np.bincount(samples.classes, samples.weights, len(shares)), 1e-30)


def _noises(samples: Samples, recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """A class looks different from one image to the next, and a few images show too little of that.

    Noise along the differences between n images makes up for it, with 1 / n of their variance.
    """
    n_classes = len(recipe.class_shares)
    features, classes, sources, _ = samples.where(
        slice(None, None, len(samples.classes) // 8192 + 1)
    )
    keys, members, counts = np.unique(
        sources * n_classes + classes, return_inverse=True, return_counts=True
    )
    sums = csr_array((np.ones(len(members), f32), (members, np.arange(len(members))))) @ features
    same = keys[:, None] % n_classes == np.arange(n_classes)
    class_means = same.T @ sums / np.maximum(same.T @ counts, 1)[:, None]
    # An image that shows little of a class, such as its rim, says little of how it varies.
    weights = np.sqrt(counts / counts.mean())[:, None]
    drifts = rng.permutation(weights * (sums / counts[:, None] - same @ class_means))[:MAX_DRIFTS]
    n_images = len(np.unique(sources))
    along = rng.standard_normal((N_NOISES, len(drifts))) @ drifts / np.sqrt(len(drifts) * n_images)
    within = (features - class_means.astype(f32)[classes]).std(axis=0)
    white = rng.standard_normal(along.shape, f32) * within
    return (recipe.noise * white + along).astype(f32)
