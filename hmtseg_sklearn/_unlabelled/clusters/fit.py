"""The order of the steps of `TextureClusterer.fit`."""

from collections.abc import Sequence

import numpy as np

from ..._grid.labels import CODE_DTYPE, UNLABELLED, upsample
from ..._grid.maps import block_means
from ..._grid.planes import Channels, to_planes
from ..._hmt.emissions import Layout
from ..._hmt.samples import without_missing
from ..._segment.blends import HMT_ALONE
from ..._segment.data.plan import Labelled, Plan
from ..._segment.decode.decoder import Decoder
from ..._segment.evidence.hmt.fit import HMTFit, fit_hmt
from ..._segment.model import Model
from ..descriptors import fit_descriptor
from ..sampling import ImageSample
from .blocks import SCALE, Blocks
from .embedding import fit_embedding
from .search import WIDE, RegionSize, find_clusters, fit_t_mixture
from .statistics import Statistics

WEIGHT = 0.6  # of the trees, and of the statistics: they read the same pixels


def _search(
    plan: Plan,
    samples: Sequence[ImageSample],
    channels: Channels,
    n_clusters: int | None,
    rng: np.random.Generator,
) -> tuple[Statistics, Labelled, RegionSize]:
    """The clusters' statistics, the samples with each block's cluster, and the regions' size."""
    all_planes = [to_planes(sample.image, channels)[0] for sample in samples]
    usable = [sample.usable() for sample in samples]
    descriptor = fit_descriptor(all_planes, usable, rng)
    # The seams are cut out, so that the cells of a large image become neighbours.
    cores = [np.ix_(x.rows[:: 2**SCALE], x.columns[:: 2**SCALE]) for x in samples]
    shares = [block_means(mask[None].astype(np.float32), SCALE)[0] for mask in usable]
    fullest = max(share.max() for share in shares)
    blocks = Blocks([x[core] >= fullest / 2 for x, core in zip(shares, cores, strict=True)])
    maps = plan.map(lambda planes: descriptor.describe(planes, SCALE), all_planes, "Describing")
    features = blocks.gather([x[:, *core] for x, core in zip(maps, cores, strict=True)])

    centre, axes = fit_embedding(features, blocks)
    points = axes @ (features - centre[:, None])
    labels, region = find_clusters(points, blocks, n_clusters, rng)
    # Blocks on a boundary hold some of both sides, so a cluster that can does without them.
    inside = blocks.interior(labels, 1)
    kept = inside | (np.bincount(labels, inside) < np.bincount(labels) / 2)[labels]
    all_codes = []
    for index, found in enumerate(blocks.spread(np.where(kept, labels, UNLABELLED), UNLABELLED)):
        image, codes = samples[index].image, np.full(shares[index].shape, UNLABELLED, CODE_DTYPE)
        codes[cores[index]] = found
        all_codes.append(without_missing(image, upsample(codes, image.shape, 2**SCALE)))
    mixture = fit_t_mixture(points[: region.n_axes, kept], labels[kept])
    stage = Statistics(descriptor, centre, axes[: region.n_axes], mixture, SCALE)
    return stage, Labelled([sample.image for sample in samples], all_codes), region


def fit_clusters(
    plan: Plan,
    samples: Sequence[ImageSample],
    channels: Channels,
    layout: Layout,
    n_clusters: int | None,
    rng: np.random.Generator,
) -> tuple[Model, HMTFit]:
    """A segmenter's model with a class for each cluster. ``plan`` names no classes yet."""
    statistics, data, region = _search(plan, samples, channels, n_clusters, rng)
    plan = plan._replace(names=[f"Cluster {i}" for i in range(len(statistics.mixture.means))])
    hmt = fit_hmt(plan, data, channels, layout, rng, even_out=False)
    smoothness = WEIGHT * (HMT_ALONE.smoothness + WIDE.boundary_cost / 2**SCALE)
    smoothness *= region.boundary_cost / WIDE.boundary_cost
    even = np.zeros(plan.n_classes)
    decoder = Decoder("boundary", HMT_ALONE.coarse_scale, 0, smoothness, even)
    return Model(hmt.textures, (hmt.evidence, statistics), (WEIGHT, WEIGHT), decoder, even), hmt
