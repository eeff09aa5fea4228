"""``hmtseg fit``."""

import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from .. import BoundaryRefinementSegmenter
from .._validation.targets import Targets, check_targets, is_auto
from ..io._folders import check_outputs, label_by_folder, pair_with_masks, written_whole
from ..io._legend import Legend
from ..io._masks import check_mask_size, number_masks, read_mask
from ..io._pixels import as_image, count_channels
from ..io._rasters import read_raster
from .console import in_terms_of, percent, print_table, printable, progress


def run(args: Namespace) -> None:
    sources: Any = (
        pair_with_masks(args.images, args.masks) if args.masks else label_by_folder(args.images)
    )
    paths = list(sources)
    check_outputs(
        [args.output], [*paths, *(sources.values() if args.masks else [])], args.overwrite
    )
    rasters = [read_raster(path) for path in progress(paths, "Reading")]
    n_channels = count_channels(rasters)
    images = [as_image(raster, n_channels) for raster in rasters]
    if args.masks:
        y, legend, ignore_label = _read_masks(sources, images, args.ignore_label)
    else:
        y, legend, ignore_label = _numbers_if_all(list(sources.values())), Legend(), "auto"
        if not is_auto(args.ignore_label):
            raise ValueError("--ignore-label applies to masks; give --masks, or leave it out.")

    segmenter = BoundaryRefinementSegmenter(ignore_label=ignore_label)
    saved_options = {"n_jobs": segmenter.n_jobs, "verbose": segmenter.verbose}
    segmenter.set_params(n_jobs=args.jobs)
    if args.coarse_scale is not None:
        segmenter.set_params(coarse_scale=args.coarse_scale)
    with in_terms_of(paths):
        targets = check_targets(y, [image.shape for image in images], ignore_label, training=True)
        _print_classes(targets, legend)
    if args.tune:
        from .tuning import tune  # its imports would slow every other fit

        with in_terms_of(paths):
            tune(segmenter, images, y, keep_scale=args.coarse_scale is not None)
    with in_terms_of(paths):
        segmenter.set_params(verbose=sys.stderr.isatty()).fit(images, y)
    legend.attach(segmenter.set_params(**saved_options))
    with written_whole(args.output) as draft, draft.open("wb") as file:
        joblib.dump(segmenter, file)
    print(f"Wrote {printable(args.output)}")


def _read_masks(
    pairs: dict[Path, Path], images: list[np.ndarray], ignore_label: Any
) -> tuple[list[Any], Legend, Any]:
    files = [read_mask(path) for path in progress(pairs.values(), "Reading masks")]
    for file, path, image in zip(files, pairs, images, strict=True):
        check_mask_size(file, path, image.shape)
    if is_auto(ignore_label) and all(file.ours for file in files):
        ignore_label = None  # predictions are dense, however much of them one class covers
    return number_masks(files, Legend(), [], ignore_label)


def _numbers_if_all(names: list[str]) -> list[Any]:
    """Folders named 1, 2 and 3 give those numbers, which masks can then be compared with."""
    numbered = all(re.fullmatch("0|[1-9][0-9]{0,8}", name) for name in names)
    return [int(name) if numbered else name for name in names]


def _print_classes(targets: Targets, legend: Legend) -> None:
    n_classes = len(targets.classes)
    if targets.classes.dtype.kind == "U":
        titles = [f"{number} {name}" for number, name in enumerate(targets.classes)]
    else:
        titles = [legend.describe(number) for number in targets.classes.tolist()]
    per_image = [np.bincount(codes.ravel() + 1, minlength=n_classes + 1) for codes in targets.codes]
    unlabelled, *counts = np.sum(per_image, axis=0).tolist()
    labelled = sum(counts)
    print(
        f"{len(targets.codes)} image(s), {n_classes} class(es), "
        f"{percent(labelled / (labelled + unlabelled))} of pixels labelled"
    )
    rows = [
        (title, f"{n:,}", percent(n / labelled)) for title, n in zip(titles, counts, strict=True)
    ]
    print_table([("class", "pixels", "share"), *rows])
