"""The options and help of objects, and of the commands that check maps at a sample of points."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

LABELS = "the folder that 'hmtseg predict' wrote, or label images"


def _size(text: str) -> int | str:
    if not (text == "auto" or text.isdecimal()):
        raise ArgumentTypeError(f"{text!r} is not a number of pixels, or auto")
    return text if text == "auto" else int(text)


def add_object_rules(parser: ArgumentParser, sifted: str) -> None:
    """``sifted`` says what specks are left out of by default."""
    group = parser.add_argument_group("what makes an object")
    group.add_argument(
        "--classes", nargs="+", metavar="CLASS", help="by name or number (default: all)"
    )
    group.add_argument(
        "--min-size",
        type=_size,
        metavar="PIXELS|auto",
        help="leave out objects of fewer pixels. auto is a twelfth of each class's median size by "
        f"area, the same for all the images (default: auto for {sifted})",
    )
    group.add_argument(
        "--connectivity",
        type=int,
        choices=[1, 2, 3],
        default=1,
        help="1 joins pixels by their sides; 2 also by corners, as thin lines need; 3 joins voxels "
        "by corners too (default: 1)",
    )
    group.add_argument(
        "--split", action="store_true", help="part round objects that touch, at their necks"
    )
    group.add_argument(
        "--fill-holes",
        type=_size,
        nargs="?",
        const=True,
        default=False,
        metavar="PIXELS|auto",
        help="add its holes to each object: all, those of up to PIXELS, or with auto those under "
        "--min-size. Objects of --classes are no holes",
    )


def object_rules(args: Namespace) -> dict[str, Any]:
    """The keywords of `measure.object_table`."""
    rules = {key: getattr(args, key) for key in ("classes", "connectivity", "split", "fill_holes")}
    return rules | {"min_size": "auto" if args.min_size is None else args.min_size}


def add_sampling(
    commands: Any,
    add_command: Callable[..., ArgumentParser],
    add_output: Callable[..., None],
    add_unit: Callable[[ArgumentParser], None],
) -> None:
    """Add ``sample`` and ``areas``, with the functions that give all commands their options."""
    sample = add_command(
        commands,
        "sample",
        "draw points at which to check label images",
        "Look at each point in its image, and not in the labels, and write the class that you see "
        "under 'reference'. 'hmtseg areas' then gives areas with confidence intervals.",
    )
    sample.add_argument("labels", type=Path, nargs="+", metavar="LABELS", help=LABELS)
    add_output(sample, "POINTS", "the file to write: a .csv, or a .gpkg for a GIS")
    sample.add_argument(
        "-n", "--n-points", type=int, default=200, metavar="N", help="in all (default: 200)"
    )
    sample.add_argument(
        "--seed", type=int, metavar="N", help="to draw the same points again (default: new ones)"
    )

    areas = add_command(
        commands,
        "areas",
        "estimate true areas, with confidence intervals, from points that you checked",
        "It corrects each class's share and area for the maps' errors, and gives their accuracy. "
        "Points with no answer are skipped.",
    )
    areas.add_argument("labels", type=Path, nargs="+", metavar="LABELS", help=LABELS)
    areas.add_argument(
        "--points",
        type=Path,
        nargs="+",
        required=True,
        metavar="POINTS",
        help="files from 'hmtseg sample', with a class's name or number under 'reference'",
    )
    add_output(areas, "TABLE", "a .csv file for all the figures", required=False)
    add_unit(areas)
    areas.add_argument(
        "--confidence", type=float, default=0.95, metavar="LEVEL", help="default: 0.95"
    )
    areas.add_argument(
        "--width",
        type=float,
        default=0.05,
        metavar="SHARE",
        help="say how many more points bring each share's interval down to this width, from end "
        "to end (default: 0.05, which is 5 percentage points)",
    )
