"""``hmtseg demo``."""

from argparse import Namespace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .. import BoundaryRefinementSegmenter, io
from ..datasets import load_sample_mosaic
from .console import printable
from .score import print_scores

MARGIN = 16
LINE = 40
TOLERANCE = 2


def run(args: Namespace) -> None:
    output = args.output or Path("hmtseg-demo.png")
    if output.suffix.lower() != ".png":
        raise ValueError(f"The output must end in .png; got {output}.")
    io.check_outputs([output], [], args.overwrite or args.output is None)
    sample = load_sample_mosaic()
    print(f"Training on one patch each of {', '.join(sample.names)}.")
    print("The first run after installing also compiles the kernels.", flush=True)
    start = perf_counter()
    segmenter = BoundaryRefinementSegmenter(n_jobs=args.jobs).fit(sample.patches, sample.names)
    fitted = perf_counter()
    [labels] = segmenter.predict([sample.image])
    done = perf_counter()

    print_scores([sample.truth], [labels], io.Legend(), TOLERANCE)
    size = "x".join(map(str, labels.shape))
    print(f"Time: {fitted - start:.2f} s to fit, {done - fitted:.2f} s to segment {size} pixels")
    picture = _draw(sample.image, sample.truth, labels, segmenter)
    with io.written_whole(output) as draft:
        picture.save(draft, "PNG")
    print(f"Wrote {printable(output)}")


def _draw(image: np.ndarray, truth: np.ndarray, labels: np.ndarray, model: Any) -> Image.Image:
    form = io.LabelFormat.of(model)
    panels = {
        "Mosaic": Image.fromarray(image),
        "Truth": io.overlay(image, truth, model=model),
        "Segmented": io.overlay(image, labels, model=model),
    }
    height, width = image.shape
    picture = Image.new("RGB", (3 * (width + MARGIN) + MARGIN, height + 2 * LINE), "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(20)
    for place, (title, panel) in enumerate(panels.items()):
        left = MARGIN + place * (width + MARGIN)
        picture.paste(panel, (left, LINE))
        draw.text((left, 9), title, "black", font)
    top = height + LINE + 10
    for place, (number, color) in enumerate(form.colors.items()):
        left = 2 * MARGIN + width + 120 * place
        draw.rectangle((left, top, left + 20, top + 20), color)
        draw.text((left + 28, top - 2), form.legend.title(number), "black", font)
    return picture
