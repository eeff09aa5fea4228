"""The classes that ``hmtseg fit`` finds: their sizes, weights and tables."""

from collections import Counter
from math import prod
from typing import Any

import numpy as np

from .. import io, measure
from .console import percent, print_table


def count_labels(images: list[Any], y: list[Any], ignore_label: Any) -> Counter[Any]:
    """The labelled pixels of each class."""
    counts = Counter[Any]()
    for image, labels in zip(images, y, strict=True):
        if np.ndim(labels) == 0:
            counts[labels] += prod(image.grid_shape)
            continue
        table = measure.class_table(labels, ignore_label=ignore_label)
        counts.update(dict(zip(table["class"].tolist(), table["pixels"].tolist(), strict=True)))
    return counts


def _titles(form: io.LabelFormat) -> list[str]:
    return list(map(form.legend.describe, form.numbers))


def print_classes(images: list[io.Image], counts: Counter[Any], legend: io.Legend) -> None:
    labelled, n_pixels = counts.total(), sum(prod(image.grid_shape) for image in images)
    print(
        f"{len(images)} image(s), {len(counts)} class(es), "
        f"{percent(labelled / n_pixels)} of pixels labelled"
    )
    labels = sorted(counts)
    rows = [
        (title, f"{counts[label]:,}", percent(counts[label] / labelled))
        for title, label in zip(_titles(io.LabelFormat(labels, legend)), labels, strict=True)
    ]
    print_table([("class", "pixels", "share"), *rows])


def print_result(segmenter: Any) -> None:
    """What decides the labels, and how well it does."""
    weights = segmenter.evidence_weights_.items()
    print(
        f"Evidence: {', '.join(f'{name} {weight:g}' for name, weight in weights if weight)}; "
        f"coarse scale {segmenter.coarse_scale_}; smoothness {segmenter.smoothness_:g}"
    )
    own = map(percent, segmenter.training_recall_)
    held = ("" if np.isnan(x) else percent(x) for x in segmenter.validation_recall_)
    rows = zip(_titles(io.LabelFormat.of(segmenter)), own, held, strict=True)
    print_table([("class", "recall on its own labels", "on labels held back"), *rows])


def class_weight(given: list[Any], labels: list[Any], legend: io.Legend) -> str | dict[Any, float]:
    """The segmenter's parameter, from the words of ``--class-weight``."""
    if "balanced" in given:
        if len(given) > 1:
            raise ValueError("--class-weight takes balanced alone, or CLASS=WEIGHT pairs.")
        return "balanced"
    form = io.LabelFormat(labels, legend)
    # Later entries win, so a class that is named 2 is not taken for the one with that number.
    lookup = dict(zip([*map(str, form.numbers), *form.titles], labels * 2, strict=True))
    weights = {}
    for name, weight in given:
        if name not in lookup:
            raise ValueError(
                f"--class-weight names {name!r}, but the classes are {', '.join(_titles(form))}. "
                "Give a class's number or its name, and put spaces between pairs."
            )
        if lookup[name] in weights:
            raise ValueError(f"--class-weight gives class {name} two weights; keep one.")
        weights[lookup[name]] = weight
    # Naming every class lets a fold of --tune lack one.
    return dict.fromkeys(labels, 1.0) | weights
