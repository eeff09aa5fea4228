"""``hmtseg sample``."""

from argparse import Namespace

from .. import batch
from .console import printable


def run(args: Namespace) -> None:
    points = batch.sample_files(
        args.labels,
        args.output,
        n_points=args.n_points,
        random_state=args.seed,
        overwrite=args.overwrite,
    )
    n_points, n_images = len(points["point"]), len(set(points["image"]))
    print(f"Wrote {n_points} points in {n_images} image(s) to {printable(args.output)}")
    print("Write the class that you see at each under 'reference', and then run 'hmtseg areas'")
