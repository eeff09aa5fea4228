"""Where to paint next, and strokes to start from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.measure import block_reduce

from ...datasets import make_scribbles
from ...messages import naming
from . import boxes
from .boxes import Box
from .painting import Painting
from .picture import Picture
from .results import Result, segment
from .strokes import UNPAINTED

CELL = 8  # pixels
REACH = 4  # cells around a place that a stroke there would settle
N_PLACES = 10
N_OTHERS = 3


class Place(NamedTuple):
    score: float
    picture: Picture
    point: tuple[int, ...]


def best_places(shown: Result, others: Sequence[Picture], painting: Painting) -> list[Place]:
    """The places that would teach most, best first, in this result and the most novel others."""
    request = shown.request._replace(with_doubt=True)
    results = [shown if shown.request.with_doubt else segment(request)]
    model, requests, novelties = request.model, [], []
    for picture in others:
        middle = boxes.centred(boxes.whole(picture.shape), [1] * len(picture.shape), picture.shape)
        if len(picture.shape) < model.ndim or picture.is_large(model.ndim):
            continue
        box = picture.preview(middle, model.ndim)
        sample = picture.image(next(picture.samples(box, model.ndim)), model.ndim)
        try:
            novelties.append(np.nan_to_num(model.segmenter.image_novelty([sample])[0]))
        except ValueError:  # the model cannot read it, as the user is told on going there
            continue
        requests.append(request._replace(picture=picture, known=None, box=box))
    results += [segment(requests[i]) for i in np.argsort(novelties)[::-1][:N_OTHERS]]
    places = [place for result in results for place in _places(result, painting)]
    return sorted(places, key=lambda place: -place.score)[:N_PLACES]


def _places(result: Result, painting: Painting) -> list[Place]:
    picture, box = result.request.picture, result.request.box
    assert result.uncertainty is not None and result.novelty is not None
    cell = picture.per_axis(2, 1, 1, CELL)
    reach = picture.per_axis(result.request.model.ndim, 0, REACH * CELL // 2, REACH)
    doubt = block_reduce(np.maximum(result.uncertainty, result.novelty), cell, np.mean)
    # Every boundary is uncertain along a thin line. A whole area in doubt teaches more.
    sigmas = picture.per_axis(2, 0, 0, REACH // 2)
    scores = ndimage.gaussian_filter(doubt, sigmas, mode="constant")
    painted = block_reduce(painting.of(picture.key).read(box), cell, np.max) != UNPAINTED
    scores[ndimage.maximum_filter(painted, picture.per_axis(2, 1, 1, 3))] = 0
    places: list[Place] = []
    while len(places) < N_PLACES and scores.max() > 0:
        best = np.unravel_index(scores.argmax(), scores.shape)
        point = [
            min(part.start + int(i) * side + side // 2, part.stop - 1)
            for part, i, side in zip(box, best, cell, strict=True)
        ]
        places.append(Place(float(scores[best]), picture, tuple(point)))
        near = [slice(max(i - 2 * n, 0), i + 2 * n + 1) for i, n in zip(best, reach, strict=True)]
        scores[tuple(near)] = 0
    return places


class Proposal(NamedTuple):
    """Strokes inside the clusters of one plane, which count from 1."""

    picture: Picture
    box: Box
    strokes: np.ndarray

    def added_to(self, painting: Painting) -> Painting:
        """Each cluster is a new class, and no stroke of the user's is touched."""
        taken, n_clusters = set(painting.legend.names.values()), int(self.strokes.max())
        names = [
            x for i in range(n_clusters + len(taken)) if (x := f"Texture {i + 1}") not in taken
        ]
        painting, numbers = painting.with_classes(names[:n_clusters])
        table = np.array([UNPAINTED, *numbers], np.uint8)
        return painting.filled(self.picture.key, self.box, table[self.strokes])


def propose(picture: Picture, view: Box, n_clusters: int | str, n_jobs: int = -1) -> Proposal:
    """Cluster the plane that is in view."""
    from ... import TextureClusterer

    box = picture.plane(view)
    with naming([picture.key.name]):
        [clusters] = TextureClusterer(n_clusters, n_jobs=n_jobs).fit_predict(
            [picture.image(box, 2)]
        )
    strokes = make_scribbles(clusters, random_state=0) + 1
    return Proposal(picture, box, strokes.reshape(boxes.sides(box)))
