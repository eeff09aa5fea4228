"""From the state of a segmenter saved in format 1 to that of format 2, with the same results.

Format 1 left its constants in the code, so they stand here as literals.
"""

from typing import Any

import numpy as np

from .format_2.conditions import Adaptation


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    # The paper's method never adapts. Any other gets that from its next `fit`.
    added = {"adapt": bool(old["augment"]), "rotation_invariant": False, "warm_start": False}
    state: dict[str, Any] = added | {"ndim": 2, "spacing": None} | old
    if "weighing_" not in state:  # not fitted
        return state
    weighing, estimators = state.pop("weighing_"), state["estimators_"]
    first = estimators[0]
    names = ("weights", "transitions", "coefficients", "covariances")
    trees = [{name: getattr(each, f"{name}_") for name in names} for each in estimators]
    textures = _record(
        "textures",
        channels=_record(
            "channels", centre=first.channel_centre_, basis=first.channel_basis_, smooth_fill=False
        ),
        layout=_record(
            "layout",
            wavelet=first.wavelet_,
            conditional=first.coefficients_.shape[-1] > 0,
            n_components=len(first.channel_basis_),
            n_levels=first.n_levels_,
        ),
        trees=_records("tree", trees),
        pixels=_records("tree", state.pop("pixel_mixtures_")),
    )
    terms = _terms(weighing, state.pop("tone_mixtures_"), estimators)
    smoothness, log_weights = state.pop("smoothness_"), weighing["log_weights"]
    decoder = _record(
        "decoder",
        method=state["fusion"],
        coarse_scale=state["coarse_scale"],
        finest_scale=state["finest_scale"],
        smoothness=smoothness,
        log_weights=log_weights,
        calibration=tuple(weighing["calibration"].tolist()),
        potts=_record(
            "potts",
            n_passes=8,
            least_cap=4.0,
            blur=0.7,
            blur_onset=0.0,
            absent_cost=1e4,
            reach=96,
            ends_at_holes=False,
        ),
        detail_weight=0.0,
        sharpness=16.0,
        mixture_weight=12.0,
        mixture_softening=5.0,
        context_prior=_record(
            "context prior",
            n_steps=3,
            strength=100.0,
            agreed=(1 - 1e-6, 0.0, 1e-6),
            disputed=(0.01, 0.9899, 1e-4),
        ),
    )
    # Format 1 ignored these two if they were set after `fit`.
    if state["smoothness"] != "auto":
        state["smoothness"] = smoothness
    classes, given = state["classes_"].tolist(), state["class_weight"]
    stated = [given.get(label, 1.0) if isinstance(given, dict) else 1.0 for label in classes]
    unbalanced = isinstance(given, str) and weighing["log_shares"].any()
    if unbalanced or not np.allclose(np.log(stated), log_weights):
        state["class_weight"] = dict(zip(classes, np.exp(log_weights).tolist(), strict=True))
    unadapted = _record("adaptation", **Adaptation()._asdict())  # none of whose constants is read
    model = _record(
        "model", textures=textures, terms=terms, decoder=decoder, adaptation=unadapted, depth=None
    )
    unknown = dict.fromkeys(["legend_", "channel_names_", "pixel_size_", "training_recall_"])
    return unknown | state | {"model_": model}


def _terms(weighing: dict[str, Any], tones: list, estimators: list) -> tuple[dict[str, Any], ...]:
    def term(kind: str, times: float, offsets: Any = None, /, **fields: Any) -> dict[str, Any]:
        return _record("term", stage=_record(kind, **fields), weight=times, offsets=offsets)

    if not weighing["robust"]:
        return (term("raw likelihood", 1.0),)
    tone = term("tone", 0.0, mixtures=_records("tree", tones), weight=0.4, softening=5.0)
    likelihood = term(
        "robust likelihood",
        weighing["blend"]["likelihood"],
        weighing["offsets"],
        n_nodes=np.stack([each.n_nodes_ for each in estimators], axis=1),
        level_weights=(0.8, 1.4, 0.9),
        softening=5.0,
        few_nodes=8.0,
    )
    network = term(
        "block network",
        weighing["blend"]["learned"],
        perceptrons=_records("perceptron", weighing["stages"]),
        log_shares=weighing["log_shares"],
        limit=weighing["limit"],
        steps=(1, 2, 4),
        faint=0.05,
    )
    return (tone, likelihood, network) if weighing["stages"] else (tone, likelihood)


def _record(kind: str, **fields: Any) -> dict[str, Any]:
    return {"kind": kind, **fields}


def _records(kind: str, items: list[dict[str, Any]]) -> tuple[dict[str, Any], ...]:
    return tuple(_record(kind, **fields) for fields in items)
