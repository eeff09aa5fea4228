"""From the options that the commands share to models and images."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import io


def load_model(args: Namespace) -> Any:
    unchecked = {"check_range": False} if args.no_range_check else {}
    return io.load_model(args.model, n_jobs=args.jobs, verbose=sys.stderr.isatty(), **unchecked)


def reading(args: Namespace) -> dict[str, Any]:
    """The keywords of `io.read_image`."""
    return {"nodata": args.nodata, "region": args.region, "pixel_size": args.pixel_size}


def for_model(image: io.Image, args: Namespace) -> io.Image:
    return replace(image, channel_names=None, pixel_size=None) if args.as_is else image


def find_labels(args: Namespace) -> dict[Path, Any]:
    """Each image's mask file or, without ``--masks``, the name of its class."""
    if args.masks:
        return io.pair_with_masks(args.images, args.masks)
    return io.label_by_folder(args.images)


def refuse_ignore_label(args: Namespace) -> None:
    """For a command that was given no masks."""
    if args.ignore_label != "auto":
        raise ValueError("--ignore-label applies to masks; give --masks, or leave it out.")
