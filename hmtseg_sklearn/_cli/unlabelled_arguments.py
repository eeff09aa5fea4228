"""The options and help of the commands that need no labels."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _n_clusters(text: str) -> int | str:
    if not re.fullmatch(r"auto|\d+", text):
        raise ArgumentTypeError(f"{text!r} is not a whole number, or auto")
    return text if text == "auto" else int(text)


def add_unlabelled(
    commands: Any,
    add_command: Callable[..., ArgumentParser],
    add_images: Callable[[ArgumentParser], None],
    add_folder: Callable[[ArgumentParser], None],
) -> None:
    """Add ``cluster`` and ``defects``, with the functions that give all commands their options."""
    cluster = add_command(
        commands,
        "cluster",
        "split images into their textures, with no labels",
        "The clusters are shared by all the images, and count from 0. Correct the label images, "
        "and give them to 'hmtseg fit' as masks.",
    )
    add_images(cluster)
    cluster.add_argument(
        "-k",
        "--clusters",
        type=_n_clusters,
        default="auto",
        metavar="K",
        help="how many textures there are (default: auto, which chooses)",
    )
    cluster.add_argument(
        "--overlays",
        action="store_true",
        help="also write overlays/NAME.png: the clusters over the image",
    )

    defects = add_command(
        commands,
        "defects",
        "find faulty parts and their defects, from good samples alone",
        "It writes verdicts.csv, which calls each part good or faulty; a mask for each image, with "
        "1 on defects; overlays/NAME.png; and defects.csv, with the severity, size, place and "
        "shape of the faulty parts' defects.",
    )
    defects.add_argument(
        "good", type=Path, metavar="GOOD", help="an image with no defect, or a folder of them"
    )
    add_images(defects)
    defects.add_argument(
        "--false-alarm-rate",
        type=float,
        default=0.01,
        metavar="SHARE",
        help="the share of good pixels that may be called defects (default: 0.01)",
    )
    defects.add_argument(
        "--image-false-alarm-rate",
        type=float,
        default=0.05,
        metavar="SHARE",
        help="the share of good parts that may be called faulty (default: 0.05)",
    )
    defects.add_argument(
        "--all-defects", action="store_true", help="list the good parts' specks in defects.csv too"
    )
    defects.add_argument(
        "--min-size", type=int, default=1, metavar="PIXELS", help="leave out smaller defects"
    )
    defects.add_argument(
        "--unit", help="of lengths, such as um or mm (default: m on a map, else um, else px)"
    )
    defects.add_argument(
        "--scores", action="store_true", help="also write scores/NAME.tif: each pixel's severity"
    )
    exposure = defects.add_mutually_exclusive_group()
    exposure.add_argument(
        "--adapt",
        action="store_const",
        const=True,
        default="auto",
        help="correct the exposure of most of each image (default: only a change that all of it "
        "shares)",
    )
    exposure.add_argument(
        "--no-adapt",
        action="store_const",
        const=False,
        default="auto",
        dest="adapt",
        help="make no allowance for each image's own exposure",
    )
    for parser in (cluster, defects):
        add_folder(parser)
        parser.add_argument(
            "--no-range-check",
            action="store_true",
            help="accept images whose range of values is far from that of the others",
        )
