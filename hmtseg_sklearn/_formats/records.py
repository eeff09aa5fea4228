"""The format of a saved model: nested dicts, tuples and arrays, which name no class.

Each record is a dict of its ``kind`` and the fields that `RECORDS` lists. Changing that table, or
what a field means, makes a new format. A user's own transformer or classifier is pickled as it is.
"""

from typing import Any

from .._features.pyramid import Filters
from .._grid.planes import Channels, Compression
from .._hmt.em import Parameters
from .._hmt.emissions import Layout
from .._segment.adapt.conditions import Adaptation
from .._segment.adapt.exposure import Exposure
from .._segment.adapt.novelty import Novelty
from .._segment.adapt.variants import Variants
from .._segment.decode.decoder import Decoder, EdgePrior
from .._segment.decode.hmtseg import ContextPrior
from .._segment.decode.known import KnownLabels
from .._segment.decode.smoothing import Potts
from .._segment.evidence.classifier import Classifier, LinearClassifier
from .._segment.evidence.hmt.costs import Levels, RawHMT, RobustHMT, Tone
from .._segment.evidence.pixels.depth import Depth
from .._segment.evidence.pixels.network import PixelNetwork
from .._segment.evidence.pixels.perceptron import PyramidPerceptron
from .._segment.evidence.view import Textures
from .._segment.model import Model
from .format_1 import from_format_1
from .format_2 import block_network, conditions, exposure, fusion, model, stages
from .format_2.migration import from_format_2

Table = dict[str, tuple[type, str]]
_DECODER = (
    "method coarse_scale finest_scale smoothness log_weights potts known edges temperature "
    "calibration sharpness mixture_weight mixture_softening context_prior"
)
_NOVELTY = (
    "rivals means whiteners midpoint slope limit leniency flattening n_pooled usual_deviation"
)
RECORDS: Table = {
    "segmenter": (Model, "textures evidence weights decoder bias adaptation depth"),
    "depth": (Depth, "ratio n_levels n_borrowed pixel_reach pixel_weight block_sigma"),
    "textures": (Textures, "channels layout trees pixels"),
    "channels": (Channels, "centre basis smooth_fill compression"),
    "compression": (Compression, "origin scale"),
    "layout": (Layout, "wavelet conditional n_components n_levels"),
    "tree": (Parameters, "weights transitions coefficients covariances"),
    "raw likelihood": (RawHMT, ""),
    "robust hmt": (RobustHMT, "levels tone offsets"),
    "robust likelihood": (Levels, "n_nodes level_weights softening few_nodes"),
    "tone": (Tone, "mixtures weight softening"),
    "network": (PixelNetwork, "filters first second context_levels context_floor cap"),
    "filters": (Filters, "limit epsilon n_levels n_energy_levels spans"),
    "pyramid perceptron": (
        PyramidPerceptron,
        "level_weights first_biases second_weights second_biases output_weights output_biases",
    ),
    "classifier": (Classifier, "features classifier n_classes floor cap"),
    "linear classifier": (LinearClassifier, "weights biases"),
    "judge": (
        Adaptation,
        "exposure variants novelty was_fitted corrects_exposure n_judged n_softenings alone",
    ),
    "variants": (
        Variants,
        "moments noise_moments noise_covariance noises allowed sharpening softening threshold "
        "usual_gain most_gain n_screened",
    ),
    "class novelty": (Novelty, _NOVELTY),
    "class exposure": (
        Exposure,
        "mixtures typical spread floor brightnesses step dither least_squares most_squares "
        "outliers prior scales threshold slack few_squares overhangs",
    ),
    "boundary decoder": (Decoder, _DECODER),
    "potts": (Potts, "n_passes least_cap blur blur_onset absent_cost reach ends_at_holes"),
    "known labels": (KnownLabels, "hold pull fade"),
    "edge prior": (EdgePrior, "least_contrast n_guides floor own_weight"),
    "context prior": (ContextPrior, "n_steps strength agreed disputed"),
    # Only models that were fitted for formats 1 and 2 hold the rest.
    "model": (model.Model, "textures terms decoder adaptation depth"),
    "term": (stages.Term, "stage weight offsets"),
    "block network": (block_network.BlockNetwork, "perceptrons log_shares limit steps faint"),
    "perceptron": (
        block_network.Perceptron,
        "hidden_weights hidden_biases output_weights output_biases",
    ),
    "pixel network": (
        stages.PixelStage,
        "filters first second log_shares context_shifts context_levels context_floor cap",
    ),
    "adaptation": (
        conditions.Adaptation,
        "exposure variants novelty n_softenings drowned alone slight surprise distrust far "
        "corrects_exposure",
    ),
    "novelty": (conditions.Novelty, _NOVELTY),
    "exposure": (
        exposure.Exposure,
        "mixture spread floor typical brightnesses step dither doubt least_cells outliers firmness "
        "unchanged_firmness prior scales threshold",
    ),
    "decoder": (fusion.Decoder, f"{_DECODER} detail_weight"),
}


def to_records(value: Any, table: Table = RECORDS) -> Any:
    for kind, (cls, fields) in table.items():
        if type(value) is cls:
            parts = {name: to_records(getattr(value, name), table) for name in fields.split()}
            return {"kind": kind} | parts
    return tuple(to_records(x, table) for x in value) if isinstance(value, tuple) else value


def from_records(value: Any, table: Table = RECORDS) -> Any:
    if isinstance(value, dict):
        cls, fields = table[value["kind"]]
        return cls(**{name: from_records(value[name], table) for name in fields.split()})
    return tuple(from_records(x, table) for x in value) if isinstance(value, tuple) else value


def restore_segmenter(state: dict[str, Any], version: int) -> dict[str, Any]:
    """Today's attributes, from those of a segmenter that was saved in format ``version``."""
    if version < 2:
        state = from_format_1(state)
    if version < 3:
        state = {"features": None, "classifier": None} | state
        if "model_" in state:
            state |= {"model_": from_format_2(state["model_"]), "validation_recall_": None}
    return state | {"model_": from_records(state["model_"])} if "model_" in state else state
