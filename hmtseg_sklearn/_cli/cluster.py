"""``hmtseg cluster``."""

from argparse import Namespace

from .. import TextureClusterer, batch, io
from ..messages import naming
from .console import FLAGS, print_table
from .running import run_options, summarise


def run(args: Namespace) -> int:
    clusterer = TextureClusterer(
        args.clusters, check_range=not args.no_range_check, n_jobs=args.jobs
    )
    with naming(settings=FLAGS | {"n_clusters": "-k"}), run_options(args, "Clustering") as options:
        done = batch.cluster_files(
            clusterer, args.images, args.output, overlays=args.overlays, as_is=args.as_is, **options
        )
    if done.written:
        key = io.LabelFormat(range(clusterer.n_clusters_)).key()
        print_table([("cluster", "value", "colour"), *key])
    return summarise(done, args)
