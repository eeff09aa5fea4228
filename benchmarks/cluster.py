"""Segment a large Zarr image into Zarr on a local cluster with little memory.

python -m benchmarks.cluster [--side 32768] [--kill] [--volume --side 1024 --chunk 128]
"""

import argparse
import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import zarr
from distributed import Client, LocalCluster

from hmtseg_sklearn import BoundaryRefinementSegmenter, distributed

from .workloads import foam, generate

SOURCE_SIDE = 2048


def repeat(array: np.ndarray, side: int, chunk: int) -> da.Array:
    """``array`` tiled to ``side`` pixels each way, without ever being whole in memory."""
    places = da.arange(side, chunks=chunk) % len(array)

    axes = "ijk"[: array.ndim]
    pairs = [part for axis in axes for part in (places, axis)]
    return da.blockwise(lambda *x: array[np.ix_(*x)], axes, *pairs, dtype=array.dtype)


def segment(client: Client, model: object, folder: Path, kill: bool) -> tuple[float, float]:
    """Return the seconds taken, and the most GiB that any worker was seen to hold."""
    start, peak = time.perf_counter(), 0
    labels = distributed.predict(model, da.from_zarr(folder / "image.zarr"))
    job = client.compute(labels.to_zarr(folder / "labels.zarr", compute=False))
    written = zarr.open_array(folder / "labels.zarr")
    while not job.done():
        # The workers are this process's own, started by its LocalCluster.
        pids = [nanny.pid for nanny in client.cluster.workers.values() if nanny.pid]
        try:
            peak = max(peak, *(psutil.Process(pid).memory_info().rss for pid in pids))
        except psutil.NoSuchProcess:
            continue
        if kill and written.nchunks_initialized >= written.nchunks / 2:
            psutil.Process(pids[0]).kill()
            print("Killed a worker halfway.")
            kill = False
        time.sleep(0.1)
    job.result()
    return time.perf_counter() - start, peak / 2**30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=32768)
    parser.add_argument("--chunk", type=int, default=2048)
    parser.add_argument("--classes", type=int, default=5)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="1.5GiB", help="each worker's limit")
    parser.add_argument("--kill", action="store_true", help="kill a worker halfway")
    parser.add_argument("--volume", action="store_true", help="a cube of two classes")
    args = parser.parse_args()

    task = foam(128) if args.volume else generate(min(SOURCE_SIDE, args.side), args.classes)
    ndim = 2 + args.volume
    model = BoundaryRefinementSegmenter(ndim=ndim).fit(task.X_train, task.y_train)
    image, truth = (repeat(a, args.side, args.chunk) for a in (task.X_test[0], task.y_test[0]))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        image.to_zarr(folder / "image.zarr")
        with (
            LocalCluster(
                n_workers=args.workers,
                threads_per_worker=1,
                memory_limit=args.memory,
                host="127.0.0.1",
                dashboard_address=None,
            ) as cluster,
            Client(cluster) as client,
        ):
            seconds, peak = segment(client, model, folder, args.kill)
        labels = da.from_zarr(folder / "labels.zarr")
        accuracy = (labels == truth).mean().compute()
        # A window over several chunks, less the rim where it lacks the image's context.
        span, rim = min(2 * args.chunk + 1024, args.side), model.halo_ + model.block_size_
        window = np.s_[: rim + 48, :span, :span][-ndim:]
        [whole] = model.predict([image[window].compute()])
        agreement = (labels[window].compute() == whole)[(slice(-rim),) * ndim].mean()

    print(f"{image.shape}, {len(model.classes_)} classes, {args.workers} x {args.memory}")
    print(f"Time: {seconds:.1f} s ({image.size / seconds / 1e6:.1f} million pixels a second)")
    print(f"Most memory seen in a worker: {peak:.2f} GiB")
    print(f"Accuracy: {accuracy:.2%}; agreement with predict on {whole.shape}: {agreement:.4%}")


if __name__ == "__main__":
    main()
