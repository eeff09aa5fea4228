"""``hmtseg cluster``."""

from argparse import Namespace

from .. import TextureClusterer, io
from ..messages import naming
from .console import FLAGS, print_table, printable, progress, report
from .inputs import reading


def run(args: Namespace) -> int:
    clusterer = TextureClusterer(
        args.clusters, check_range=not args.no_range_check, n_jobs=args.jobs
    )
    with naming(settings=FLAGS | {"n_clusters": "-k"}), progress(None, "Clustering", 100) as bar:
        done = io.cluster_files(
            clusterer,
            args.images,
            args.output,
            overlays=args.overlays,
            as_is=args.as_is,
            overwrite=args.overwrite,
            progress=lambda share: bar.update(int(100 * share) - bar.n),
            on_error=report,
            **reading(args),
        )
    if done.written:
        key = io.LabelFormat(range(clusterer.n_clusters_)).key()
        print_table([("cluster", "value", "colour"), *key])
        n_images = len(done.written) + len(done.failed)
        print(f"Wrote {len(done.written)} of {n_images} label image(s) to {printable(args.output)}")
    return int(bool(done.failed))
