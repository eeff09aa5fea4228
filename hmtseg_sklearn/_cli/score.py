"""``hmtseg score``."""

import warnings
from argparse import Namespace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from .. import io, metrics
from ..exceptions import PixelSizeWarning
from .console import for_each, in_terms_of, percent, print_table
from .inputs import by_frame, find_labels, for_model, load_model, reading
from .measuring_arguments import object_rules

MAX_TOLERANCE = 10_000
DENSE = 0.5  # masks that label fewer of the pixels are strokes, which show no areas or objects


def run(args: Namespace) -> int:
    if not 0 <= args.tolerance <= MAX_TOLERANCE:
        raise ValueError(
            f"--tolerance must be from 0 to the limit of {MAX_TOLERANCE}; got {args.tolerance}."
        )
    model = load_model(args)
    form, sources = io.LabelFormat.of(model), find_labels(args)
    numbers = dict(zip(form.titles, form.numbers, strict=True))
    if not args.masks and (unknown := sorted(set(sources.values()) - set(numbers))):
        raise ValueError(f"The folders {unknown} are not among the model's classes {[*numbers]}.")
    rules = object_rules(args)
    rules["classes"] = args.classes and [form.numbers[form.find(name)] for name in args.classes]
    masks = io.MaskSet(model, class_field=args.class_field, ignore_label=args.ignore_label)
    predictions: dict[Path, list[np.ndarray]] = {}  # of each frame
    axes: list[str] = []

    def segment(path: Path) -> None:
        image, labels = io.read_image(path, model=model, **reading(args)), []
        for name, frame in zip(image.frame_names(), image.frames(), strict=True):
            with in_terms_of([name]), warnings.catch_warnings():
                if args.as_is:
                    warnings.simplefilter("ignore", PixelSizeWarning)
                labels.append(form.as_numbers(model.predict([for_model(frame, args)])[0]))
        if args.masks:
            masks.add(sources[path], image)
        predictions[path] = labels
        axes.append(image.grid_axes)

    n_failed = for_each(sources, "Segmenting", segment)
    if not predictions:
        return 1
    if args.masks:
        truths: list[Any]
        truths, legend, ignore_label = masks.numbered()
    else:
        truths, legend, ignore_label = [numbers[sources[x]] for x in predictions], form.legend, None
    print(f"Scored {len(predictions)} of {len(sources)} image(s)")
    y_true = [*chain(*map(by_frame, truths, axes, map(len, predictions.values())))]
    y_pred = [*chain(*predictions.values())]
    print_scores(y_true, y_pred, legend, args.tolerance, ignore_label)
    n_labelled = metrics.confusion_matrix(y_true, y_pred, ignore_label=ignore_label)[0].sum()
    if args.masks and n_labelled >= DENSE * sum(map(np.ma.count, y_pred)):
        errors = metrics.measurement_errors(y_true, y_pred, ignore_label=ignore_label, **rules)
        _print_errors(errors, legend)
    return int(n_failed > 0)


def _print_errors(table: Any, legend: io.Legend) -> None:
    def against_truth(name: str, error: str) -> list[str]:
        rows = zip(table[name], table[f"true_{name}"], table[error], strict=True)
        return [f"{_whole(own)} for {_whole(true)} ({_signed(x)})" for own, true, x in rows]

    columns = {
        "class": map(legend.describe, table["class"].tolist()),
        "area in px": against_truth("area", "area_error"),
        "objects": against_truth("count", "count_error"),
        "median size in px": against_truth("median_size", "size_error"),
        "F1 of objects": map(percent, table["object_f1"]),
    }
    print("\nPredicted, for what the masks have:")
    print_table([list(columns), *zip(*columns.values(), strict=True)])


def _whole(value: float) -> str:
    return f"{value:,.0f}" if value == value else "none"


def _signed(error: float) -> str:
    return f"{error:+.1%}" if error == error else "undefined"


def print_scores(
    y_true: Any, y_pred: Any, legend: io.Legend, tolerance: float, ignore_label: Any = "auto"
) -> None:
    options = {"ignore_label": ignore_label}
    pa = metrics.pixel_accuracy(y_true, y_pred, **options)
    pb = metrics.boundary_precision(y_true, y_pred, tolerance=tolerance, **options)
    pc = metrics.boundary_recall(y_true, y_pred, tolerance=tolerance, **options)
    ious = metrics.iou_by_class(y_true, y_pred, **options)
    rows = [
        ("Pa (pixels right)", pa),
        (f"Pb (predicted boundaries that are true, within {tolerance:g} px)", pb),
        (f"Pc (true boundaries found, within {tolerance:g} px)", pc),
        ("Mean IoU", float(np.mean(list(ious.values())))),
        *((f"IoU of class {legend.describe(label)}", iou) for label, iou in ious.items()),
    ]
    print_table([(title, percent(value)) for title, value in rows])
