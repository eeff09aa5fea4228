"""``hmtseg score``."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from .. import metrics
from .._validation.parameters import check_number
from .._validation.targets import check_targets, is_auto
from ..io._folders import label_by_folder, pair_with_masks
from ..io._legend import LabelFormat, Legend
from ..io._masks import BACKGROUNDS, MaskFile, check_mask_size, number_masks, read_mask
from ..io._pixels import as_image
from ..io._rasters import read_raster
from .console import for_each, in_terms_of, percent, print_table
from .models import load_model


def run(args: Namespace) -> int:
    check_number("--tolerance", args.tolerance, 0, 10_000, whole=False)
    model, segmenter = load_model(args)
    form = LabelFormat(segmenter)
    sources: Any = (
        pair_with_masks(args.images, args.masks) if args.masks else _number_folders(args, form)
    )
    numbers = np.zeros(256, np.int32 if max(map(abs, form.numbers)) < 2**31 else np.int64)
    numbers[form.indices[:-1]] = form.numbers
    truths: list[Any] = []
    predictions: list[np.ndarray] = []

    def segment(path: Path) -> None:
        image, truth = as_image(read_raster(path), segmenter.n_channels_), sources[path]
        if args.masks:
            truth = read_mask(truth)
            check_mask_size(truth, path, image.shape)
        with in_terms_of([path]):
            indices = form.encode(model.predict([image])[0])
        truths.append(truth)
        predictions.append(np.ma.masked_array(numbers[indices], indices == form.missing_index))

    n_failed = for_each(sources, "Segmenting", segment)
    if not predictions:
        return 1
    legend, ignore_label = form.legend, None
    if args.masks:
        ignore_label = segmenter.ignore_label if is_auto(args.ignore_label) else args.ignore_label
        truths, legend, ignore_label = _number(truths, form, ignore_label)
    with in_terms_of([]):
        _check_classes(truths, predictions, form, ignore_label)
        print(f"Scored {len(predictions)} of {len(sources)} image(s)")
        print_scores(truths, predictions, legend, args.tolerance, ignore_label)
    return int(n_failed > 0)


def _number_folders(args: Namespace, form: LabelFormat) -> dict[Path, int]:
    labels = label_by_folder(args.images)
    numbers = {form.legend.title(number): number for number in form.numbers}
    if unknown := sorted(set(labels.values()) - set(numbers)):
        raise ValueError(f"The folders {unknown} are not among the model's classes {[*numbers]}.")
    return {path: numbers[name] for path, name in labels.items()}


def _number(
    files: list[MaskFile], form: LabelFormat, ignore_label: Any
) -> tuple[list[Any], Legend, Any]:
    """Colours are those of the training masks or, failing that, of the model's label images."""
    known = form.legend
    painted = {entry for file in files for entry in file.entries}
    if not painted.isdisjoint(form.colors.values()):
        known = Legend(known.colors | form.colors, known.names)
    return number_masks(files, known, form.numbers, ignore_label)


def _check_classes(
    truths: list[Any], predictions: list[np.ndarray], form: LabelFormat, ignore_label: Any
) -> None:
    """Refuse masks whose numbers cannot mean what the model's do."""
    shapes = [labels.shape for labels in predictions]
    unknown = set(check_targets(truths, shapes, ignore_label).classes.tolist()) - set(form.numbers)
    if not unknown.isdisjoint(BACKGROUNDS):
        check_targets(truths, shapes, ignore_label, training=True)
    if unknown and form.classes.dtype.kind == "U":
        key = ", ".join(f"{number} for {name}" for number, name in form.legend.names.items())
        raise ValueError(
            f"The masks hold {sorted(unknown)}, but this model's masks must use {key}. Renumber "
            "them, or name an unlabelled value with --ignore-label."
        )
    if ignore_label in form.numbers:
        raise ValueError(
            f"{ignore_label} is one of the model's classes, so --ignore-label cannot name it."
        )


def print_scores(
    y_true: Any, y_pred: Any, legend: Legend, tolerance: float, ignore_label: Any = "auto"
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
