"""Tree-structured EM for the MAP parameters of a hidden Markov tree (equation 10)."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from .._compute.lanes import whole_vectors
from . import gaussians
from . import tree as quadtree
from .samples import Trees

NOISE_FLOOR = 6e-3  # the variance added to every feature, in squared typical steps
OUTLIER_ENERGY = 1e3
MAX_GAIN = 10.0  # or the variance of a state with no nodes would grow without end
MOMENTUM = 0.8
LEAST_COUNT = 1e-2  # a state that loses every node keeps a finite variance


class Parameters(NamedTuple):
    """The paper's θ (equation 4), with axes ``[level, tree, state]`` and the finest level first."""

    weights: np.ndarray
    transitions: np.ndarray  # [level, tree, parent's state, state], for all levels but the roots
    coefficients: np.ndarray  # (..., n_targets, n_context)
    covariances: np.ndarray  # (..., n_targets, n_targets)


class Settings(NamedTuple):
    """The priors are pseudo-counts for each state; see `HMTTextureModel`."""

    n_states: int
    independent: bool  # a state does not depend on its parent's: the paper's IMM
    weight_prior: float
    transition_prior: float
    variance_prior: float
    max_iter: int
    tol: float


class Fit(NamedTuple):
    parameters: Parameters
    objectives: np.ndarray  # log posterior per coefficient, at each E-step
    converged: bool


class _Nodes(NamedTuple):
    """The observed nodes of one level, and the prior on its emissions that they give."""

    observed: np.ndarray
    indices: np.ndarray
    features: list[np.ndarray]  # for each tree, (n_context + n_targets, n_nodes)
    pooled: np.ndarray  # for each tree, the mean outer product of those features
    floor: np.ndarray  # for each tree, a diagonal matrix that bounds every variance below


class _Iterate(NamedTuple):
    """`Parameters`, with the emissions as whiteners."""

    weights: np.ndarray
    transitions: np.ndarray
    whiteners: np.ndarray


class _Expectations(NamedTuple):
    responsibilities: list[np.ndarray]  # of the observed nodes, (n_trees, n_states, n_nodes)
    state_counts: np.ndarray
    pair_counts: np.ndarray
    gains: np.ndarray  # each state's variance over its level's, to which its prior is scaled


def fit_em(trees: Trees, settings: Settings, start: Parameters | None = None) -> Fit:
    """Run EM until the objective gains under ``tol`` nats per coefficient.

    Each M-step is carried further along the way that the last two went, which halves the number
    of iterations. Where that would lower the objective, the plain step is taken.
    """
    problem = _Problem(trees, settings)
    if start is None:
        plain = problem.maximise(problem.guess())
    else:
        plain = _Iterate(*start[:2], gaussians.to_whiteners(*start[2:]))
    parameters = plain
    expectations, objective = problem.expect(parameters)
    objectives, converged = [objective], False
    while not converged and len(objectives) < settings.max_iter:
        previous, plain = plain, problem.maximise(expectations)
        bold = problem.extrapolate(previous, plain) if len(objectives) > 2 else plain
        for parameters in (bold, plain):
            expectations, objective = problem.expect(parameters)
            if parameters is plain or objective >= objectives[-1]:
                break
        objectives.append(objective)
        converged = len(objectives) > 4 and objective - objectives[-3] < 2 * settings.tol
    fitted = Parameters(*parameters[:2], *gaussians.from_whiteners(parameters.whiteners))
    return Fit(fitted, np.array(objectives), converged)


def moments_under(copies: Iterable[Trees], settings: Settings, fitted: Parameters) -> np.ndarray:
    """For each copy of some trees, the moments of an M-step with the first copy's posteriors.

    Only their lower triangles are valid. `gaussians.regress` turns them into emissions.
    """
    copies = iter(copies)
    first = _Problem(next(copies), settings)
    expectations, _ = first.expect(_Iterate(*fitted[:2], gaussians.to_whiteners(*fitted[2:])))
    observed = [level.observed for level in first.levels]
    others = (_Problem(trees, settings, observed) for trees in copies)
    return np.array([problem.moments(expectations) for problem in chain([first], others)])


class _Problem:
    """The training trees and priors, with the two steps of EM on them."""

    def __init__(
        self, trees: Trees, settings: Settings, observed: list[np.ndarray] | None = None
    ) -> None:
        self.trees, self.n_context = trees, trees.n_context
        self.n_states, self.independent = settings.n_states, settings.independent
        self.levels: list[_Nodes] = []
        for level, features in enumerate(trees.features):
            seen = (
                observed[level] if observed else _without_outliers(features, trees.observed[level])
            )
            self.levels.append(self._collect(features, seen))
        # Priors count nodes of the image, and each of those was drawn `repeats` times.
        self.weight_prior = trees.repeats * settings.weight_prior
        self.transition_prior = trees.repeats * settings.transition_prior
        self.variance_prior = trees.repeats * settings.variance_prior + LEAST_COUNT
        self.pooled = np.stack([level.pooled for level in self.levels])[:, :, None]
        self.floor = np.stack([level.floor for level in self.levels])[:, :, None]
        n_nodes = sum(len(level.indices) for level in self.levels)
        self.n_coefficients = n_nodes * (len(trees.features[0]) - self.n_context)

    def _collect(self, features: np.ndarray, observed: np.ndarray) -> _Nodes:
        indices = np.flatnonzero(observed)
        nodes = features.reshape(len(features), -1)
        nodes = nodes if len(indices) == observed.size else nodes.take(indices, axis=1)
        # Only a model with one tree has a context, so the features split evenly.
        by_tree = np.split(whole_vectors(nodes), self.trees.n_trees)
        if len(indices) == 0:  # the images are smaller than this level's blocks
            pooled = self.levels[-1].pooled
        else:
            pooled = np.concatenate(
                [gaussians.moments(part, np.ones((1, len(indices)))) for part in by_tree]
            )
            pooled = np.tril(pooled) + np.tril(pooled, -1).mT
            # A few nodes would otherwise predict themselves perfectly from their contexts.
            doubt = self.n_context**2
            shrinkage = doubt / (doubt + (len(indices) / self.trees.repeats) ** 2)
            pooled *= (1 - shrinkage * (1 - np.eye(pooled.shape[1]))) / len(indices)
        # The relative part keeps sums of float32 products positive definite.
        floor = (NOISE_FLOOR + 1e-5 * pooled) * np.eye(pooled.shape[1])
        share = max(len(indices) / self.n_states, LEAST_COUNT)
        return _Nodes(observed, indices, by_tree, pooled + floor, share * floor)

    def guess(self) -> _Expectations:
        states = [_initial_states(level, self.n_context, self.n_states) for level in self.levels]
        ones = np.ones((len(self.levels), self.trees.n_trees, self.n_states))
        return _Expectations(states, ones, ones[1:, ..., None] * ones[1:, :, None], ones / 100)

    def moments(self, expectations: _Expectations) -> np.ndarray:
        """Each state's mean outer product of the features, with its prior."""
        responsibilities, _, _, gains = expectations
        sums = np.array(
            [
                [gaussians.moments(*tree) for tree in zip(level.features, weights, strict=True)]
                for level, weights in zip(self.levels, responsibilities, strict=True)
            ]
        )
        counts = np.stack([weights.sum(axis=2) for weights in responsibilities]).astype(float)
        sums += self.floor + (self.variance_prior * gains)[..., None, None] * self.pooled
        sums /= (counts + self.variance_prior)[..., None, None]
        return sums

    def maximise(self, expectations: _Expectations) -> _Iterate:
        sums, (_, states, pairs, _) = self.moments(expectations), expectations
        tables = self._chain(states + self.weight_prior, pairs + self.transition_prior)
        return _Iterate(*tables, gaussians.regress(sums, sums.shape[-1] - self.n_context))

    def extrapolate(self, before: _Iterate, after: _Iterate) -> _Iterate:
        """Go on past ``after``, in coordinates where every step gives valid parameters."""
        weights, transitions = (
            new * (new / old) ** MOMENTUM for old, new in zip(before[:2], after[:2], strict=True)
        )
        whiteners = after.whiteners + MOMENTUM * (after.whiteners - before.whiteners)
        return _Iterate(*self._chain(weights, transitions), whiteners)

    def _chain(self, states: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weights and transitions in proportion to counts of states and of pairs."""
        if self.independent:
            weights = _shares(states)
            return weights, np.repeat(weights[:-1, :, None], self.n_states, axis=2)
        transitions = _shares(pairs)
        return quadtree.state_weights(_shares(states[-1]), transitions), transitions

    def expect(self, parameters: _Iterate) -> tuple[_Expectations, float]:
        """The E-step, and the log posterior of ``parameters`` per coefficient."""
        weights, transitions, whiteners = parameters
        packed = gaussians.pack(whiteners)
        emissions = [
            gaussians.log_emissions(self.trees.features[index], level.observed, packed, index)
            for index, level in enumerate(self.levels)
        ]
        states, pair_counts, objective = quadtree.posteriors(emissions, weights, transitions)
        state_counts = np.stack([level.sum(axis=(2, 3)) for level in states]).astype(float)
        responsibilities = [
            posterior.reshape(*posterior.shape[:2], -1).take(level.indices, axis=2)
            for posterior, level in zip(states, self.levels, strict=True)
        ]

        n_targets = whiteners.shape[-2]
        distances = (whiteners * (whiteners @ self.pooled)).sum(axis=(-2, -1))
        gains = np.minimum(n_targets / distances, MAX_GAIN)
        log_volumes = -2 * gaussians.log_determinants(whiteners) - n_targets * np.log(gains)
        objective -= self.variance_prior * (log_volumes + gains * distances - n_targets).sum() / 2
        objective -= np.vdot(whiteners, whiteners @ self.floor) / 2
        objective += self.weight_prior * np.log(weights if self.independent else weights[-1]).sum()
        if not self.independent:
            objective += self.transition_prior * np.log(transitions).sum()
        expectations = _Expectations(responsibilities, state_counts, pair_counts, gains)
        return expectations, float(objective / self.n_coefficients)


def _without_outliers(features: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Drop nodes that see a hot pixel, whose square would swamp every sum that it entered."""
    if not observed.any():
        return observed
    energy = np.einsum("fhw,fhw->hw", features, features)
    typical = np.sort(energy[observed])[int(0.9 * (observed.sum() - 1))] + len(features)
    return observed & (energy < OUTLIER_ENERGY * typical)


def _shares(counts: np.ndarray) -> np.ndarray:
    counts = counts + 1e-30
    return np.maximum(counts / counts.sum(axis=-1, keepdims=True), quadtree.MIN_PROBABILITY)


def _rank(values: np.ndarray) -> np.ndarray:
    """Ranks from 0 to 1 that are continuous in the values, so ties and rounding cannot matter."""
    steps = np.linspace(0, 1, 17)
    knots = np.sort(values[:: len(values) // 1024 | 1])
    knots = knots[np.rint(steps * (len(knots) - 1)).astype(int)]
    return np.interp(values, knots + steps * (1e-3 * (knots[-1] - knots[0]) + 1e-6), steps)


def _initial_states(level: _Nodes, n_context: int, n_states: int) -> np.ndarray:
    """Deal the nodes to the states in order of their energy, mostly that of their residuals."""
    states = np.zeros((len(level.features), n_states, len(level.indices)), np.float32)
    if len(level.indices) == 0:
        return states
    for tree, (nodes, pooled) in enumerate(zip(level.features, level.pooled, strict=True)):
        white = (
            gaussians.regress(pooled, len(pooled)).astype(np.float32)
            @ nodes[:, : len(level.indices)]
        )
        if n_context == 1:  # a mixture with free means and no other context
            key = white[1]
        else:
            key = np.square(white).sum(axis=0) + 3 * np.square(white[n_context:]).sum(axis=0)
        rank = _rank(key) * n_states - 0.5
        states[tree] = np.exp(-2 * np.minimum((rank - np.arange(n_states)[:, None]) ** 2, 10))
    return states / states.sum(axis=1, keepdims=True)
