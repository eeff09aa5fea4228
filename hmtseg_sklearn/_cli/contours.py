"""``hmtseg contours``."""

from argparse import Namespace
from typing import Any

import numpy as np

from .. import GHMTContourExtractor, batch, io
from ..messages import naming
from .console import FLAGS, in_terms_of, printable
from .inputs import reading, refuse_ignore_label
from .running import run_options, summarise

SKETCHES = {".svg": "polylines", ".png": "sketch"}
SETTINGS = ("kind", "scale", "threshold", "sigma")


def run(args: Namespace) -> int:
    given = {name: value for name in SETTINGS if (value := getattr(args, name)) is not None}
    extractor = GHMTContourExtractor(**given, n_jobs=args.jobs)
    if not args.masks:
        refuse_ignore_label(args)
    with naming(settings=FLAGS | {name: f"--{name}" for name in SETTINGS}):
        # A folder may be called results.2, but a name such as lines.pdf is meant for a file.
        if args.output.suffix[1:].isalpha() and not args.output.is_dir():
            _sketch(extractor, args)
            return 0
        return _run_folder(extractor, args)


def _run_folder(extractor: Any, args: Namespace) -> int:
    keys = ("regions", "overlays", "unit", "masks", "classes", "class_field", "ignore_label")
    wanted = {key: getattr(args, key) for key in keys}
    with run_options(args, "Tracing") as options:
        done = batch.contour_files(extractor, args.images, args.output, **wanted, **options)
    if done.written:
        chosen = f"--kind {extractor.kind_} --scale {extractor.scale_}"
        print(f"Settings: {chosen} --threshold {extractor.threshold_}")
    return summarise(done, args, "map(s) of contours")


def _sketch(extractor: Any, args: Namespace) -> None:
    output, path = SKETCHES.get(args.output.suffix.lower()), args.images[0]
    if output is None:
        raise ValueError(f"The output must be a folder, or end in .svg or .png; got {args.output}.")
    if len(args.images) > 1 or args.masks or args.regions or args.overlays or _is_folder(path):
        raise ValueError(
            f"{args.output} is a sketch of one image. For several, or for --masks, --regions or "
            "--overlays, give a folder as the output."
        )
    io.check_outputs([args.output], [path, *filter(None, [args.region])], args.overwrite)
    image = io.read_image(path, **reading(args))
    if image.grid_axes != "YX":
        raise ValueError(f"{path} is a stack. Save the slice or frame to sketch by itself.")
    with in_terms_of([path]):
        [result] = extractor.set_params(output=output).fit_transform([image])
    if output == "polylines":
        svg = extractor.to_svg(result, image.shape[:2], title=printable(path.name))
        with io.written_whole(args.output) as draft:
            draft.write_text(svg, encoding="utf-8")
    else:
        kept = np.where(result >= (args.threshold or 0), result, 0)
        io.write_sketch(args.output, kept, overwrite=args.overwrite)
    print(f"Wrote {printable(args.output)}")


def _is_folder(path: Any) -> bool:
    """A Zarr store is a folder too, but is one image."""
    return path.is_dir() and io.list_images([path]) != [path]
