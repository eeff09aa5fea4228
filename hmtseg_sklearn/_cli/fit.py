"""``hmtseg fit``."""

import re
import sys
from argparse import Namespace
from collections import Counter
from typing import Any

import numpy as np

from .. import BoundaryRefinementSegmenter, io, measure
from .console import in_terms_of, percent, print_table, printable, progress
from .inputs import find_labels, for_model, reading


def run(args: Namespace) -> None:
    sources = find_labels(args)
    paths = list(sources)
    inputs = [*paths, *(sources.values() if args.masks else []), *filter(None, [args.region])]
    io.check_outputs([args.output], inputs, args.overwrite)
    images = io.read_images(progress(paths, "Reading"), **reading(args))
    if args.masks:
        options = {"class_field": args.class_field, "ignore_label": args.ignore_label}
        y, legend, ignore_label = io.read_masks(
            progress(sources.values(), "Reading masks"), images, **options
        )
    else:
        y, legend, ignore_label = _numbers_if_all(list(sources.values())), io.Legend(), "auto"
        if args.ignore_label != "auto":
            raise ValueError("--ignore-label applies to masks; give --masks, or leave it out.")
    _print_classes(images, y, legend, ignore_label)
    images = [for_model(image, args) for image in images]

    segmenter = BoundaryRefinementSegmenter(ignore_label=ignore_label)
    saved_options = {"n_jobs": segmenter.n_jobs, "verbose": segmenter.verbose}
    segmenter.set_params(n_jobs=args.jobs)
    if args.coarse_scale is not None:
        segmenter.set_params(coarse_scale=args.coarse_scale)
    if args.tune:
        from .tuning import tune  # its imports would slow every other fit

        with in_terms_of(paths):
            tune(segmenter, images, y, keep_scale=args.coarse_scale is not None)
    with in_terms_of(paths):
        segmenter.set_params(verbose=sys.stderr.isatty()).fit(images, y, legend=legend.as_dict())
    _print_acquisition(segmenter)
    io.save_model(args.output, segmenter.set_params(**saved_options), overwrite=args.overwrite)
    print(f"Wrote {printable(args.output)}")


def _numbers_if_all(names: list[str]) -> list[Any]:
    """Folders named 1, 2 and 3 give those numbers, which masks can then be compared with."""
    numbered = all(re.fullmatch("0|[1-9][0-9]{0,8}", name) for name in names)
    return [int(name) if numbered else name for name in names]


def _print_classes(
    images: list[io.Image], y: list[Any], legend: io.Legend, ignore_label: Any
) -> None:
    sizes, counts = [image.shape[0] * image.shape[1] for image in images], Counter[Any]()
    for labels, size in zip(y, sizes, strict=True):
        if np.ndim(labels) == 0:
            counts[labels] += size
            continue
        table = measure.class_table(labels, ignore_label=ignore_label)
        counts.update(dict(zip(table["class"].tolist(), table["pixels"].tolist(), strict=True)))
    labelled = counts.total()
    print(
        f"{len(images)} image(s), {len(counts)} class(es), "
        f"{percent(labelled / sum(sizes))} of pixels labelled"
    )
    rows = [
        (
            f"{place} {label}" if isinstance(label, str) else legend.describe(label),
            f"{n:,}",
            percent(n / labelled),
        )
        for place, (label, n) in enumerate(sorted(counts.items()))
    ]
    print_table([("class", "pixels", "share"), *rows])


def _print_acquisition(segmenter: Any) -> None:
    if segmenter.channel_names_:
        print(f"Channels: {printable(', '.join(segmenter.channel_names_))}")
    if size := segmenter.pixel_size_:
        unit, metres = ("m", 1) if size[1] >= 1e-3 else ("µm", 1e-6)
        print(printable(f"Pixel size: {size[1] / metres:.4g} by {size[0] / metres:.4g} {unit}"))
