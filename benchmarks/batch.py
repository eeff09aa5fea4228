"""What the runner adds to reading, predicting and writing small images.

python -m benchmarks.batch [--side 64] [--images 1000]
"""

import warnings
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from typing import Any

import numpy as np
from PIL import Image

from hmtseg_sklearn import BoundaryRefinementSegmenter, io
from hmtseg_sklearn.datasets import load_sample_mosaic

N_ROUNDS = 3


def with_pillow(model: Any, images: Path, folder: Path) -> None:
    folder.mkdir()
    for path in sorted(images.iterdir()):
        [labels] = model.predict([np.asarray(Image.open(path))])
        Image.fromarray(labels.astype(np.uint8)).save(folder / path.name)


def with_io(model: Any, images: Path, folder: Path) -> None:
    for path in sorted(images.iterdir()):
        image = io.read_image(path)
        io.write_labels(folder / path.name, model.predict([image])[0], like=image, model=model)


def with_runner(model: Any, images: Path, folder: Path, **options: Any) -> None:
    if failed := io.segment_files(model, images, folder, **options).failed:
        raise next(iter(failed.values()))


def timed(work: Callable[[], None]) -> tuple[float, float]:
    """Seconds on the clock, and of the processor."""
    clock, processor = perf_counter(), process_time()
    work()
    return perf_counter() - clock, process_time() - processor


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=64)
    parser.add_argument("--images", type=int, default=1000)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    sample, rng = load_sample_mosaic(), np.random.default_rng(0)
    model = BoundaryRefinementSegmenter().fit(sample.patches, [0, 1, 2])
    model.predict([sample.image[: args.side, : args.side]])
    with TemporaryDirectory() as scratch:
        few, many, out = (Path(scratch, name) for name in ("few", "many", "out"))
        for folder, n_images in [(few, args.images), (many, 10 * args.images)]:
            folder.mkdir()
            for n, (top, left) in enumerate(rng.integers(512 - args.side, size=(n_images, 2))):
                crop = sample.image[top : top + args.side, left : left + args.side]
                Image.fromarray(crop).save(folder / f"{n:06}.png")
        ways = {
            "A loop with Pillow": partial(with_pillow, model, few, out),
            "A loop with io": partial(with_io, model, few, out),
            "The runner": partial(with_runner, model, few, out),
        }
        rounds: dict[str, list[tuple[float, float]]] = {name: [] for name in ways}
        for _ in range(N_ROUNDS):
            for name, work in ways.items():
                rmtree(out, ignore_errors=True)
                rounds[name].append(timed(work))
        times = {name: np.min(each, axis=0) for name, each in rounds.items()}
        times["Resuming, with all done"] = timed(partial(with_runner, model, few, out, resume=True))
        rmtree(out)
        times["Ten times the images"] = timed(partial(with_runner, model, many, out))
    print(f"{args.images:,} images of {args.side}x{args.side}: seconds on the clock, and of CPU")
    for name, (clock, processor) in times.items():
        print(f"{name:25} {clock:7.2f} {processor:7.2f}")


if __name__ == "__main__":
    main()
