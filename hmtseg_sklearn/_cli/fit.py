"""``hmtseg fit``."""

import re
import sys
from argparse import Namespace
from typing import Any

from .. import BoundaryRefinementSegmenter, io
from .classes import class_weight, count_labels, print_classes, print_recall
from .console import in_terms_of, printable, progress
from .inputs import find_labels, for_model, reading, refuse_ignore_label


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
        refuse_ignore_label(args)
    counts = count_labels(images, y, ignore_label)
    print_classes(images, counts, legend)
    images = [for_model(image, args) for image in images]

    given = {"coarse_scale": args.coarse_scale, "smoothness": args.smoothness}
    given = {name: value for name, value in given.items() if value is not None}
    if args.class_weight:
        given["class_weight"] = class_weight(args.class_weight, sorted(counts), legend)
    segmenter = BoundaryRefinementSegmenter(
        ignore_label=ignore_label, adapt=not args.no_adapt, **given
    )
    saved_options = {"n_jobs": segmenter.n_jobs, "verbose": segmenter.verbose}
    segmenter.set_params(n_jobs=args.jobs)
    if args.tune:
        from .tuning import tune  # its imports would slow every other fit

        tune(segmenter, images, y, fixed=given)
    with in_terms_of(paths):
        segmenter.set_params(verbose=sys.stderr.isatty()).fit(images, y, legend=legend.as_dict())
    print_recall(segmenter)
    _print_acquisition(segmenter)
    io.save_model(args.output, segmenter.set_params(**saved_options), overwrite=args.overwrite)
    print(f"Wrote {printable(args.output)}")


def _numbers_if_all(names: list[str]) -> list[Any]:
    """Folders named 1, 2 and 3 give those numbers, which masks can then be compared with."""
    numbered = all(re.fullmatch("0|[1-9][0-9]{0,8}", name) for name in names)
    return [int(name) if numbered else name for name in names]


def _print_acquisition(segmenter: Any) -> None:
    if segmenter.channel_names_:
        print(f"Channels: {printable(', '.join(segmenter.channel_names_))}")
    if size := segmenter.pixel_size_:
        unit, metres = ("m", 1) if size[1] >= 1e-3 else ("µm", 1e-6)
        print(printable(f"Pixel size: {size[1] / metres:.4g} by {size[0] / metres:.4g} {unit}"))
