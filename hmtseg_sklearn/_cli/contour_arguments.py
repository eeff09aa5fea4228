"""The options and help of ``hmtseg contours``."""

from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from typing import Any


def add_contours(
    commands: Any,
    add_command: Callable[..., ArgumentParser],
    add_shared: Sequence[Callable[[ArgumentParser], None]],
    add_masks: Callable[[ArgumentParser, str], None],
) -> None:
    """Add ``contours``, with the functions that give all commands their options."""
    parser = add_command(
        commands,
        "contours",
        "find and measure edges, lines and closed cells",
        "It writes a label image of each image's contours; polylines/NAME.gpkg, or NAME.geojson if "
        "the image is not on a map; and lines.csv, with lengths, widths and junctions. No training "
        "is needed, but with --masks it learns its settings from the images that have traces. For "
        "a sketch of one image, end the output in .svg or .png.",
    )
    for add in add_shared:
        add(parser)
    add_masks(parser, "default: none")
    parser.add_argument(
        "--classes",
        nargs="+",
        metavar="CLASS",
        help="the masks' classes that are contours (default: the only one, or the rarer of two)",
    )
    settings = parser.add_argument_group("settings, of which the first three are chosen by default")
    settings.add_argument(
        "--kind",
        choices=["auto", "all", "edges", "dark", "bright", "lines", "paper"],
        default="auto",
        help="edges and lines alike; edges; dark, bright or all lines; or the paper's edges",
    )
    settings.add_argument(
        "--scale", type=int, metavar="S", help="draw contours in blocks of 2**S by 2**S pixels"
    )
    settings.add_argument(
        "--threshold", type=float, metavar="T", help="the least strength, from 0 to 1"
    )
    settings.add_argument(
        "--sigma", type=float, help="the noise level; more gives fewer lines (default: estimated)"
    )
    outputs = parser.add_argument_group("further outputs")
    outputs.add_argument(
        "--regions",
        action="store_true",
        help="close the contours into regions: numbers/, polygons/, regions.csv with their "
        "sizes and shapes, and grains.csv with the mean intercept and the ASTM E112 grain size",
    )
    outputs.add_argument(
        "--overlays", action="store_true", help="overlays/NAME.png: the contours over the image"
    )
