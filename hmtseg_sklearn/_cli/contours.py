"""``hmtseg contours``."""

from argparse import Namespace

from .. import GHMTContourExtractor, io
from .console import in_terms_of, printable


def run(args: Namespace) -> None:
    output = {".svg": "segments", ".png": "sketch"}.get(args.output.suffix.lower())
    if output is None:
        raise ValueError(f"The output must end in .svg or .png; got {args.output}.")
    io.check_outputs([args.output], [args.image], args.overwrite)
    image = io.read_image(args.image)
    if image.grid_axes != "YX":
        raise ValueError(f"{args.image} is a stack. Save the slice or frame to sketch by itself.")
    extractor = GHMTContourExtractor(sigma=args.sigma, output=output, n_jobs=args.jobs)
    if args.scale is not None:
        extractor.set_params(scale=args.scale)
    with in_terms_of([args.image]):
        [result] = extractor.fit_transform([image])
    if output == "segments":
        svg = extractor.to_svg(result, image.shape[:2], title=printable(args.image.name))
        with io.written_whole(args.output) as draft:
            draft.write_text(svg, encoding="utf-8")
    else:
        io.write_sketch(args.output, result, overwrite=args.overwrite)
    print(f"Wrote {printable(args.output)}")
