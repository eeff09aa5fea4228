"""Drawing images from a hidden Markov tree on Haar wavelets."""

import numpy as np

from .._wavelets import haar
from .em import Parameters
from .emissions import Layout, Level, gather


def sample_planes(
    parameters: Parameters,
    layout: Layout,
    lowpass: np.ndarray,
    grid: tuple[int, int],
    rng: np.random.Generator,
) -> np.ndarray:
    """Planes of ``grid`` roots. ``lowpass`` is that of the `Trees` they were fitted to."""
    scaling = _sample_lowpass(lowpass, grid, rng)
    states = np.zeros((layout.n_trees, *grid), int)
    trees = np.arange(layout.n_trees)[:, None, None]
    for level in reversed(range(layout.n_levels)):
        if level == layout.n_levels - 1:
            chances = parameters.weights[level][:, None, None]
        else:
            states = states.repeat(2, axis=1).repeat(2, axis=2)
            chances = parameters.transitions[level][trees, states]
        states = (rng.random((*states.shape, 1)) > chances.cumsum(axis=-1)[..., :-1]).sum(axis=-1)
        factors = np.linalg.cholesky(parameters.covariances[level])[trees, states]
        noise = np.einsum("thwij,thwj->tihw", factors, rng.standard_normal(factors.shape[:-1]))
        details = np.ascontiguousarray(noise.reshape(-1, *scaling.shape[1:]), np.float32)
        if layout.conditional:
            # A mixture of regressions can feed on itself without end.
            bound = 10 * max(np.sqrt(parameters.covariances[level:].max()), lowpass[:, 1].max())
            coefficients = parameters.coefficients[level, 0]
            _add_means(Level(details, scaling), layout, coefficients, states[0], bound)
        scaling = haar.synthesise(details.reshape(3, *scaling.shape), scaling)
    return scaling


def _add_means(
    level: Level, layout: Layout, coefficients: np.ndarray, states: np.ndarray, bound: float
) -> None:
    """Add each node's regression, front by front, so that its causal neighbours are ready."""
    height, width = states.shape
    for front in range(width + 2 * (height - 1)):
        rows = np.arange(max(front - width + 2, 0) // 2, min(front // 2 + 1, height))
        columns = front - 2 * rows
        if len(rows):
            runs = np.column_stack([rows, columns, np.tile([0, height, 0, width], (len(rows), 1))])
            context = gather(level, layout, runs, (1, 1))[: layout.n_context, 0]
            means = np.einsum("ndc,cn->dn", coefficients[states[rows, columns]], context)
            level.details[:, rows, columns] += np.clip(means, -bound, bound)


def _sample_lowpass(
    statistics: np.ndarray, grid: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    planes = []
    for mean, deviation, correlation in statistics:
        field = rng.standard_normal(grid)
        for _ in range(2):
            for row in range(1, len(field)):
                field[row] = correlation * field[row - 1] + np.sqrt(1 - correlation**2) * field[row]
            field = field.T
        planes.append(mean + deviation * field)
    return np.array(planes, np.float32, order="C")
