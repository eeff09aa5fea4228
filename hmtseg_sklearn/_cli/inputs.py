"""From the options that the commands share to models and images."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from .. import io
from .startup import importing


def load_model(args: Namespace) -> Any:
    unchecked = {"check_range": False} if args.no_range_check else {}
    params = {"n_jobs": args.jobs, "verbose": sys.stderr.isatty(), **unchecked}
    params |= {} if args.adapt is None else {"adapt": args.adapt}
    with importing(args):
        return io.load_model(args.model, **params)


def reading(args: Namespace) -> dict[str, Any]:
    """The keywords of `io.read_image`."""
    keys = "nodata", "region", "pixel_size", "axes", "slice_step", "part"
    return {key: getattr(args, key) for key in keys}


def for_model(image: io.Image, args: Namespace) -> io.Image:
    return image.as_is() if args.as_is else image


def by_frame(labels: Any, axes: str, n_frames: int) -> list[Any]:
    """The mask or label of each frame of an image that has these ``axes``."""
    return list(labels) if "T" in axes and np.ndim(labels) else [labels] * n_frames


def find_labels(args: Namespace) -> dict[Path, Any]:
    """Each image's mask file or, without ``--masks``, the name of its class."""
    options = {key: getattr(args, key) for key in ("axes", "part", "recursive")}
    if args.masks:
        return io.pair_with_masks(args.images, args.masks, **options)
    return io.label_by_folder(args.images, **options)


def refuse_ignore_label(args: Namespace) -> None:
    """For a command that was given no masks."""
    if args.ignore_label != "auto":
        raise ValueError("--ignore-label applies to masks; give --masks, or leave it out.")
