"""The format of a saved model: nested dicts, tuples and arrays, which name no class.

Each record is a dict of its ``kind`` and the fields that `RECORDS` lists. Changing that table, or
what a field means, makes a new format.
"""

from typing import Any

from .._features.pyramid import Filters
from .._grid.planes import Channels
from .._hmt.em import Parameters
from .._hmt.emissions import Layout
from .adapt.conditions import Adaptation
from .adapt.exposure import Exposure
from .adapt.novelty import Novelty
from .adapt.variants import Variants
from .decode.decoder import Decoder
from .decode.hmtseg import ContextPrior
from .decode.smoothing import Potts
from .evidence.block_network import BlockNetwork, Perceptron
from .evidence.depth import Depth
from .evidence.likelihood import RawLikelihood, RobustLikelihood
from .evidence.pixel_network import PixelNetwork, PyramidPerceptron
from .evidence.tone import Tone
from .evidence.view import Textures
from .model import Model, Term

RECORDS: dict[str, tuple[type, str]] = {
    "model": (Model, "textures terms decoder adaptation depth"),
    "depth": (Depth, "ratio n_levels n_borrowed pixel_reach pixel_weight block_sigma"),
    "textures": (Textures, "channels layout trees pixels"),
    "channels": (Channels, "centre basis smooth_fill"),
    "layout": (Layout, "wavelet conditional n_components n_levels"),
    "tree": (Parameters, "weights transitions coefficients covariances"),
    "term": (Term, "stage weight offsets"),
    "raw likelihood": (RawLikelihood, ""),
    "tone": (Tone, "mixtures weight softening"),
    "robust likelihood": (RobustLikelihood, "n_nodes level_weights softening few_nodes"),
    "block network": (BlockNetwork, "perceptrons log_shares limit steps faint"),
    "perceptron": (Perceptron, "hidden_weights hidden_biases output_weights output_biases"),
    "pixel network": (
        PixelNetwork,
        "filters first second log_shares context_shifts context_levels context_floor cap",
    ),
    "filters": (Filters, "limit faint n_levels n_energy_levels spans"),
    "pyramid perceptron": (
        PyramidPerceptron,
        "level_weights first_biases second_weights second_biases output_weights output_biases",
    ),
    "adaptation": (
        Adaptation,
        "exposure variants novelty n_softenings drowned alone slight surprise distrust far",
    ),
    "variants": (
        Variants,
        "moments noise_moments noise_covariance noises allowed sharpening softening threshold "
        "usual_gain most_gain n_screened",
    ),
    "novelty": (Novelty, "rivals means whiteners midpoint slope limit leniency flattening"),
    "exposure": (
        Exposure,
        "mixture spread floor typical brightnesses step dither doubt least_cells outliers firmness "
        "unchanged_firmness prior scales threshold",
    ),
    "decoder": (
        Decoder,
        "method coarse_scale finest_scale smoothness log_weights calibration detail_weight potts "
        "sharpness mixture_weight mixture_softening context_prior",
    ),
    "potts": (Potts, "n_passes least_cap blur blur_onset absent_cost reach ends_at_holes"),
    "context prior": (ContextPrior, "n_steps strength agreed disputed"),
}


def to_records(value: Any, table: dict[str, tuple[type, str]] = RECORDS) -> Any:
    for kind, (cls, fields) in table.items():
        if type(value) is cls:
            parts = {name: to_records(getattr(value, name), table) for name in fields.split()}
            return {"kind": kind} | parts
    return tuple(to_records(x, table) for x in value) if isinstance(value, tuple) else value


def from_records(value: Any, table: dict[str, tuple[type, str]] = RECORDS) -> Any:
    if isinstance(value, dict):
        cls, fields = table[value["kind"]]
        return cls(**{name: from_records(value[name], table) for name in fields.split()})
    return tuple(from_records(x, table) for x in value) if isinstance(value, tuple) else value
