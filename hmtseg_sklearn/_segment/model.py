"""All that `predict` reads, in one immutable object."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import lcm
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from .._compute.threads import lazy
from .._features.pyramid import Filters
from .._grid.labels import UNLABELLED
from .._grid.tiles import round_up
from .._hmt.em import Parameters
from .adapt.cells import CELL, present_cells
from .adapt.conditions import Adaptation, Conditions
from .adapt.variants import Variant
from .decode.decode import Decoded, decode
from .decode.decoder import Decoder
from .evidence.base import Costs, Evidence, weighted_sum
from .evidence.classifier import Classifier
from .evidence.hmt.costs import RawHMT, RobustHMT
from .evidence.pixels.depth import Depth
from .evidence.pixels.network import PixelNetwork
from .evidence.view import Textures, View
from .spacing import spaced

AnyDecoder = TypeVar("AnyDecoder", bound=Decoder)
KINDS = ("hmt", "pixels", "classifier")


class Settings(NamedTuple):
    """The segmenter's parameters that take effect with no new `fit`. None is ``"auto"``."""

    fusion: str
    coarse_scale: int | None
    finest_scale: int
    smoothness: float | None
    log_weights: np.ndarray
    balanced: bool
    adapt: bool | None
    spacing: Any

    def over(self, fitted: AnyDecoder, bias: np.ndarray | float = 0) -> AnyDecoder:
        coarse_scale = fitted.coarse_scale if self.coarse_scale is None else self.coarse_scale
        smoothness = fitted.smoothness if self.smoothness is None else self.smoothness
        return replace(
            fitted,
            method=self.fusion,
            coarse_scale=max(coarse_scale, self.finest_scale),
            finest_scale=self.finest_scale,
            smoothness=smoothness if self.fusion == "boundary" else 0.0,
            log_weights=self.log_weights + (0 if self.balanced else bias),
        )


@dataclass(frozen=True, eq=False)
class Model:
    """The classes' textures, the evidence with its weights, and the decoder."""

    textures: Textures
    evidence: tuple[Evidence, ...]
    weights: tuple[float, ...]
    decoder: Decoder
    bias: np.ndarray  # for each class's share of area
    adaptation: Adaptation = field(default_factory=Adaptation)
    depth: Depth | None = None  # for volumes

    @property
    def n_classes(self) -> int:
        return len(self.textures.pixels)

    @property
    def weights_by_kind(self) -> dict[str, float]:
        own = {kind.name: weight for kind, weight in zip(self.evidence, self.weights, strict=True)}
        return dict.fromkeys(KINDS, 0.0) | own

    @property
    def summary(self) -> str:
        """The most that it uses, as the segmenter's ``evidence`` would name it."""
        if any(kind.name != "hmt" for kind in self.evidence):
            return "learned"
        return "raw" if isinstance(self.evidence[0], RawHMT) else "robust"

    @property
    def filters(self) -> Filters | None:
        """Those of the pixel network, if there is one."""
        return next((x.filters for x in self.evidence if isinstance(x, PixelNetwork)), None)

    @property
    def block_size(self) -> int:
        """Tiles start at multiples of this, so that all of them share the image's grids."""
        scale = max(self.decoder.coarse_scale, self.textures.layout.n_levels, 4)
        cell = CELL if self.judges_images else 1
        return lcm(2**scale, cell, *(kind.block_size for kind in self.evidence))

    @property
    def halo(self) -> int:
        """The margin with which a tile is read."""
        decoder, block = self.decoder, 2**self.decoder.coarse_scale
        # Each scale's labels depend on their parents' neighbours, which adds up to two blocks,
        # and a block with missing pixels borrows from two more.
        reaches = [
            self.textures.layout.reach + 4 * block,
            decoder.potts.reach * (decoder.smoothness > 0),
        ]
        reaches += [kind.reach + 2 * block for kind in self.evidence]
        return round_up(max(reaches), self.block_size)

    @property
    def judges_images(self) -> bool:
        return any(self.adaptation[:3])

    def with_trees(self, trees: Sequence[Parameters]) -> Self:
        """The model with these HMTs. One that it had brings along its mixtures and offset."""
        textures, n_rotations = self.textures, self.textures.n_rotations
        own = textures.trees[::n_rotations]
        if len(trees) != len(own):
            raise ValueError(f"estimators_ must hold one HMT for each of the {len(own)} classes.")

        def same(first: Parameters, second: Parameters) -> bool:
            return all(map(np.array_equal, first, second))

        if all(map(same, trees, own)):
            return self
        order = [
            next((k for k, old in enumerate(own) if same(tree, old)), code)
            for code, tree in enumerate(trees)
        ]
        rotated = [textures.trees[k * n_rotations + 1 : (k + 1) * n_rotations] for k in order]
        all_trees = tuple(
            x for tree, rest in zip(trees, rotated, strict=True) for x in (tree, *rest)
        )
        return replace(
            self,
            textures=replace(
                textures, trees=all_trees, pixels=tuple(textures.pixels[k] for k in order)
            ),
            evidence=tuple(
                x.reordered(order) if isinstance(x, RobustHMT) else x for x in self.evidence
            ),
            # These describe the HMTs as they were fitted.
            adaptation=self.adaptation._replace(variants=None, novelty=None),
        )

    def with_settings(self, settings: Settings) -> Self:
        return replace(
            self,
            decoder=settings.over(self.decoder, self.bias),
            adaptation=self.adaptation.with_setting(settings.adapt),
            depth=self.depth and spaced(self.depth, settings.spacing),
        )

    def conditions(self, cells: np.ndarray) -> Conditions:
        """Those of an image, from its sample of cells."""
        cells = present_cells(cells)
        return self.adaptation.conditions(cells, self.textures) if len(cells) else Conditions()

    def under(self, variant: Variant) -> Self:
        """The model for images of another sharpness, compression or noise."""
        if variant == Variant():
            return self
        noise = self.adaptation.noise(variant)
        evidence = tuple(kind.under_change(noise) for kind in self.evidence)
        textures = self.adaptation.textures(variant, self.textures)
        return replace(self, textures=textures, evidence=evidence)

    def user_features(self, image: np.ndarray, conditions: Conditions) -> np.ndarray | None:
        """The maps that the user's transformer makes of an image, if the model has one."""
        for kind in self.evidence:
            if isinstance(kind, Classifier):
                return kind.describe(conditions.corrected(image, self.textures.channels))
        return None

    def costs_by_kind(self, view: View) -> dict[str, Costs]:
        return {kind.name: kind.costs(view) for kind in self.evidence}

    def costs(self, view: View) -> Costs:
        """The weighted sum; none at all where the paper's raw likelihoods are fused."""
        if self.decoder.fuses_raw(self.summary == "raw"):
            return Costs()
        return weighted_sum(zip(self.weights, self.costs_by_kind(view).values(), strict=True))

    def decode(self, view: View, costs: Costs, known: np.ndarray | None) -> Decoded:
        return decode(view, costs, self.decoder, known)


class Result:
    """What the model says of one ``(H, W, C)`` image or tile, given its ``known`` codes.

    Each part is computed when it is first asked for.
    """

    def __init__(
        self,
        model: Model,
        image: np.ndarray,
        conditions: Conditions,
        *,
        known: np.ndarray | None = None,
        n_threads: int = 1,
        depth_features: Callable[[], np.ndarray | None] = lambda: None,
    ) -> None:
        self.conditions, self.known = conditions, known
        self.model = model.under(conditions.variant)
        planes, self.missing = model.adaptation.planes(image, model.textures, conditions)
        self.view = View(
            planes,
            self.missing,
            self.model.textures,
            n_threads=n_threads,
            depth_features=depth_features,
            user_features=lambda: model.user_features(image, conditions),
        )
        self.pooled: Callable[[], Costs] | None = None  # the costs, with those of other slices

    @lazy
    def costs(self) -> Costs:
        return self.model.costs(self.view)

    @lazy
    def decoded(self) -> Decoded:
        return self.model.decode(
            self.view, self.pooled() if self.pooled else self.costs, self.known
        )

    def forget_decoded(self) -> None:
        vars(self).pop("decoded", None)

    @lazy
    def novelty(self) -> np.ndarray:
        """``(H, W)``; NaN if the model cannot judge it."""
        novelty = self.model.adaptation.novelty
        if novelty is None:
            return np.full(self.view.shape, np.nan, np.float32)
        return novelty.of_view(self.view, self.conditions.drift)

    def probabilities(self) -> np.ndarray:
        """``(H, W, n_classes)``, with the labels as their argmax."""
        probabilities = self.decoded.probabilities()
        if novelty := self.model.adaptation.novelty:
            novelty.flatten(probabilities, self.novelty)
        if self.known is not None:
            given = self.known != UNLABELLED
            probabilities[:, given] = np.arange(len(probabilities))[:, None] == self.known[given]
        return np.moveaxis(probabilities, 0, -1)
