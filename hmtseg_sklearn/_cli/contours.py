"""``hmtseg contours``."""

from argparse import Namespace

import numpy as np
from PIL import Image

from .. import GHMTContourExtractor
from .._colors import ink
from ..io._folders import check_outputs, written_whole
from ..io._pixels import as_image, count_channels
from ..io._rasters import read_raster
from .console import in_terms_of, printable


def run(args: Namespace) -> None:
    output = {".svg": "segments", ".png": "sketch"}.get(args.output.suffix.lower())
    if output is None:
        raise ValueError(f"The output must end in .svg or .png; got {args.output}.")
    check_outputs([args.output], [args.image], args.overwrite)
    raster = read_raster(args.image)
    image = as_image(raster, count_channels([raster]))
    extractor = GHMTContourExtractor(sigma=args.sigma, output=output, n_jobs=args.jobs)
    if args.scale is not None:
        extractor.set_params(scale=args.scale)
    with in_terms_of([args.image]):
        [result] = extractor.fit_transform([image])
    with written_whole(args.output) as draft:
        if output == "segments":
            svg = extractor.to_svg(result, image.shape[:2], title=printable(args.image.name))
            draft.write_text(svg, encoding="utf-8")
        else:
            Image.fromarray((255 * (1 - ink(result))).round().astype(np.uint8)).save(draft, "PNG")
    print(f"Wrote {printable(args.output)}")
