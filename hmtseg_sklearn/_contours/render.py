"""Contours as an image, as SVG and as a row of features."""

import re
from collections.abc import Sequence
from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from .._compute.jit import kernel
from .._grid.missing import missing_pixels
from .tracing import Contours

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@kernel()
def draw(segments: np.ndarray, sketch: np.ndarray) -> None:
    """Raise the pixels of ``sketch`` along each segment to its strength, one pixel wide."""
    for k in range(len(segments)):
        # Step along the axis that changes more, in the direction in which it grows.
        long = int(abs(segments[k, 3] - segments[k, 1]) > abs(segments[k, 2] - segments[k, 0]))
        first = 2 * int(segments[k, 2 + long] < segments[k, long])
        start, stop = segments[k, first + long], segments[k, 2 - first + long]
        side, other_side = segments[k, first + 1 - long], segments[k, 3 - first - long]
        slope = (other_side - side) / max(stop - start, 1e-9)
        # The quarter pixel closes the gap where a contour turns from one axis to the other.
        for u in range(int(np.ceil(start - 0.25)), int(np.floor(stop + 0.25)) + 1):
            v = int(np.floor(side + (u - start) * slope + 0.5))
            row, column = (v, u) if long else (u, v)
            if 0 <= row < sketch.shape[0] and 0 <= column < sketch.shape[1]:
                sketch[row, column] = max(sketch[row, column], segments[k, 4])


def sketch_of(contours: Contours, image: np.ndarray) -> np.ndarray:
    """The contours' strengths on the image's grid, with NaN at its missing pixels."""
    sketch, missing = np.zeros(image.shape[:2], np.float32), missing_pixels(image)
    draw(contours.segments, sketch)
    if missing is not None:
        sketch[missing] = np.nan
    return sketch


def as_paths(contours: Any) -> list[np.ndarray]:
    """One image's segments or polylines, each as rows of row, column, strength and width.

    A path that has only rows and columns gets a strength of 1 and a width of NaN.
    """
    try:
        parts = [np.asarray(part, np.float64) for part in contours]
    except (TypeError, ValueError):
        parts = [np.empty(0)]
    if all(part.shape == (5,) for part in parts):
        parts = [part[[[0, 1, 4], [2, 3, 4]]] for part in parts]
    # A batch of segments would pass for polylines of five columns.
    for part in parts:
        shaped = part.ndim == 2 and len(part) > 1 and 2 <= part.shape[1] <= 4
        if not (shaped and np.isfinite(part[:, :3]).all()):
            raise ValueError(
                "The contours must be finite: a list of polylines, each an (n, 2 to 4) array, or "
                'an (n, 5) array of segments. Set output="polylines" or "segments", and pass the '
                "result for one image."
            )
    paths = [np.tile([0, 0, 1, np.nan], (len(part), 1)) for part in parts]
    for path, part in zip(paths, parts, strict=True):
        path[:, : part.shape[1]] = part
    return paths


def to_svg(paths: Sequence[np.ndarray], height: int, width: int, title: str | None) -> str:
    """An SVG document in the image's coordinates, with stronger paths darker and on top."""
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="-0.5 -0.5 {width} {height}" stroke-linecap="round" '
        'stroke-linejoin="round" fill="none">'
    ]
    if title is not None:
        parts.append(f"<title>{escape(_NOT_XML.sub('?', title))}</title>")
    parts.append(f'<rect x="-0.5" y="-0.5" width="{width}" height="{height}" fill="white"/>')
    # Greys, since the ends of translucent lines would show as dots where they overlap.
    strengths = np.array([path[:, 2].sum() / len(path) for path in paths])
    for index in np.argsort(strengths):
        stroke = "#" + 3 * f"{round(255 * (1 - min(max(strengths[index], 0), 1))):02x}"
        points = [(f"{column:.2f}", f"{row:.2f}") for row, column, *_ in paths[index].tolist()]
        if len(points) == 2:
            (x1, y1), (x2, y2) = points
            parts.append(f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{stroke}"/>')
        else:
            listed = " ".join(map(",".join, points))
            parts.append(f'<polyline points="{listed}" stroke="{stroke}"/>')
    return "\n".join([*parts, "</svg>\n"])


def feature_names(n_angles: int) -> list[str]:
    """The columns of `contour_features`."""
    angles = (f"density_{180 * step / n_angles:.4g}" for step in range(n_angles))
    return ["density", "strength", "curvature", "end_density", *angles]


def contour_features(contours: Contours, n_pixels: int, n_angles: int) -> np.ndarray:
    """Length per pixel, mean strength, radians per length, ends per pixel, and length by angle."""
    if n_pixels == 0:
        return np.full(len(feature_names(n_angles)), np.nan)
    row0, col0, row1, col1, strengths = contours.segments.T
    lengths, angles = np.hypot(row1 - row0, col1 - col0), np.arctan2(row0 - row1, col1 - col0)
    total, linked = lengths.sum(), contours.links >= 0
    turns = np.abs((angles[contours.links] - angles[:, None] + np.pi / 2) % np.pi - np.pi / 2)
    means = np.array([strengths @ lengths, turns[linked].sum() / 2]) / (total or 1)
    bins = np.rint(angles * n_angles / np.pi).astype(np.intp) % n_angles
    by_angle = np.bincount(bins, lengths, n_angles)
    return np.r_[total / n_pixels, means, (~linked).sum() / n_pixels, by_angle / n_pixels]
