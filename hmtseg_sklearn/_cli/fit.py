"""``hmtseg fit``."""

import re
import sys
from argparse import Namespace
from functools import partial
from typing import Any, NamedTuple

from .. import BoundaryRefinementSegmenter, PretrainedFeatures, io, napari
from .classes import class_weight, count_labels, print_classes, print_result
from .console import in_terms_of, pixel_sides, printable, progress
from .inputs import by_frame, find_labels, for_model, reading, refuse_ignore_label
from .tuning import tune

PROJECT_SUFFIXES = (".hmtseg", ".npz")
# What a project already says, and what these options are if they are not given.
_OF_FILES = {
    "masks": None,
    "ignore_label": "auto",
    "axes": None,
    "part": None,
    "nodata": None,
    "recursive": False,
}


class _Training(NamedTuple):
    names: list[str]
    images: list[io.Image]
    y: list[Any]
    legend: io.Legend
    params: dict[str, Any]  # the segmenter's, unless the options say otherwise


def _from_files(args: Namespace) -> _Training:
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
    names, images, y = _frames(images, y, ignore_label)
    params = {"ignore_label": ignore_label, "ndim": _count_dimensions(images, args.ndim)}
    return _Training(names, images, y, legend, params)


def _from_project(args: Namespace) -> _Training:
    path, *others = args.images
    if others:
        raise ValueError("A project lists its own images, so give it alone.")
    for name, default in _OF_FILES.items():
        if getattr(args, name) != default:
            flag = f"--{name.replace('_', '-')}"
            raise ValueError(f"A project has its own images and strokes, so leave {flag} out.")
    io.check_outputs([args.output], [path], args.overwrite)
    given = {key: x for key in ("pixel_size", "slice_step", "region") if (x := getattr(args, key))}
    project = napari.read_project(path, ndim=args.ndim, **given)
    io.check_outputs([args.output], project.files, args.overwrite)
    return _Training(project.names, project.images, project.masks, project.legend, project.params)


def run(args: Namespace) -> None:
    is_project = any(path.suffix.lower() in PROJECT_SUFFIXES for path in args.images)
    names, images, y, legend, params = (_from_project if is_project else _from_files)(args)
    counts = count_labels(images, y, params["ignore_label"])
    print_classes(images, counts, legend)
    images = [for_model(image, args) for image in images]

    given = {"coarse_scale": args.coarse_scale, "smoothness": args.smoothness, "adapt": args.adapt}
    given = {name: value for name, value in given.items() if value is not None}
    if args.rotation_invariant:
        given["rotation_invariant"] = True
    if args.class_weight:
        given["class_weight"] = class_weight(args.class_weight, sorted(counts), legend)
    if args.pretrained:
        named = {} if args.pretrained is True else {"model": args.pretrained}
        given["features"] = PretrainedFeatures(**named)
    segmenter = BoundaryRefinementSegmenter(**params | given)
    fixed = [name for name, value in (params | given).items() if value != "auto"]
    saved_options = {"n_jobs": segmenter.n_jobs, "verbose": segmenter.verbose}
    segmenter.set_params(n_jobs=args.jobs)
    fit = partial(segmenter.fit, images, y, legend=legend.as_dict())
    with in_terms_of(names):
        segmenter.set_params(verbose=sys.stderr.isatty())
        fit()
        if args.tune and (chosen := tune(segmenter, images, y, fixed=fixed)):
            segmenter.set_params(**chosen)
            fit()
    print_result(segmenter)
    _print_acquisition(segmenter)
    io.save_model(args.output, segmenter.set_params(**saved_options), overwrite=args.overwrite)
    print(f"Wrote {printable(args.output)}")


def _frames(
    images: list[io.Image], y: list[Any], ignore_label: Any
) -> tuple[list[str], list[io.Image], list[Any]]:
    """Names, images and labels, with a series split into those of its frames that have labels."""
    rows = []
    for image, labels in zip(images, y, strict=True):
        frames = image.frames()
        own = list(
            zip(
                image.frame_names(),
                frames,
                by_frame(labels, image.grid_axes, len(frames)),
                strict=True,
            )
        )
        labelled = (
            row for row in own if len(own) == 1 or count_labels([row[1]], [row[2]], ignore_label)
        )
        rows += list(labelled) or own[:1]
    names, images, y = map(list, zip(*rows, strict=True))
    return names, images, y


def _count_dimensions(images: list[io.Image], given: int | None) -> int:
    flat = [image.path for image in images if "Z" not in image.grid_axes]
    if flat and given == 3:
        raise ValueError(
            f"{flat[0]} is not a z-stack. Name its axes with --axes, or leave --ndim out."
        )
    return given or (2 if flat else 3)


def _numbers_if_all(names: list[str]) -> list[Any]:
    """Folders named 1, 2 and 3 give those numbers, which masks can then be compared with."""
    numbered = all(re.fullmatch("0|[1-9][0-9]{0,8}", name) for name in names)
    return [int(name) if numbered else name for name in names]


def _print_acquisition(segmenter: Any) -> None:
    if segmenter.ndim == 3:
        print("The model is for volumes; --ndim 2 gives one that works slice by slice.")
    if segmenter.channel_names_:
        print(f"Channels: {printable(', '.join(segmenter.channel_names_))}")
    if size := segmenter.pixel_size_:
        print(printable(f"Pixel size: {pixel_sides(size)}"))
