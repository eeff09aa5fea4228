"""The contour extractor's accuracy and speed beside its peers, and the figures of its paper.

python -m benchmarks.contours [DATA] [--only PART ...] [--figures FOLDER]
"""

import argparse
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, product
from pathlib import Path

import cv2
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from skimage import data
from skimage.color import rgb2gray
from skimage.feature import canny
from skimage.io import imread
from skimage.morphology import disk, thin
from skimage.util import img_as_ubyte

from hmtseg_sklearn import GHMTContourExtractor, Pyramid
from tests.contours.networks import make_grains
from tests.contours.shapes import f_measure, make_shape, segment_errors

from .contours_lines import cells, lengths, line_speed, lines
from .measure import warm_median

NOISES = (0, 0.5, 0.75, 1)
EDGE_COSTS = (-3, -2, -1.5, -1, -0.5, 0, 1, 1.5, 2, 3, 5, 10)


def extract(images: list[np.ndarray], **parameters: object) -> list[np.ndarray]:
    return GHMTContourExtractor(**parameters).fit_transform(images)


def shapes(folder: Path | None) -> None:
    """Twenty shapes. The block-by-block rival gets its best edge cost at each noise level."""
    truths, rng = [make_shape(seed) for seed in range(100, 120)], np.random.default_rng(0)
    print("| Noise σ / contrast | F at 2 px | Degrees | Pixels | F, each block alone |")
    print("|---|---|---|---|---|")
    for noise in NOISES:
        images = [shape.image + rng.normal(0, noise, shape.image.shape) for shape in truths]
        tree, *alone = (
            np.mean(list(map(f_measure, extract(images, **parameters), truths)))
            for parameters in [{}, *({"n_levels": 1, "edge_cost": cost} for cost in EDGE_COSTS)]
        )
        errors = map(segment_errors, extract(images, output="segments"), truths)
        degrees, pixels = np.median(np.hstack(list(errors)), axis=1)
        print(f"| {noise} | {tree:.3f} | {degrees:.2f} | {pixels:.2f} | {max(alone):.3f} |")
    for name, images in [
        ("Gaussian noise", rng.normal(size=(8, 512, 512))),
        ("a flat image", np.ones((1, 512, 512))),
        ("a ramp", np.indices((512, 512)).sum(axis=0)[None]),
    ]:
        print(f"Pixels drawn on {name}: {np.mean(extract(images) > 0):.4%}")


def _best_f(votes: list[np.ndarray], candidates: Iterable[tuple[str, list[np.ndarray]]]) -> str:
    """The best pooled F at 3 px among named sets of binary maps, each thinned first."""
    footprint = disk(3)
    near_votes = [cv2.dilate(vote, footprint) > 0 for vote in votes]

    def score(maps: list[np.ndarray]) -> tuple[float, float, float]:
        counts = np.zeros(4)
        for drawn, vote, near in zip(map(thin, maps), votes, near_votes, strict=True):
            found = cv2.dilate(drawn.astype(np.uint8), footprint) > 0
            counts += near[drawn].sum(), drawn.sum(), vote[found].sum(), vote.sum()
        precision, recall = counts[0] / max(counts[1], 1), counts[2] / counts[3]
        return 2 * precision * recall / (precision + recall or 1), precision, recall

    scores, setting = max((score(maps), name) for name, maps in candidates)
    return " | ".join([*(f"{value:.3f}" for value in scores), setting])


def _line_segments(grey: np.ndarray, scale: float, shortest: float) -> np.ndarray:
    found = cv2.createLineSegmentDetector(scale=scale).detect(img_as_ubyte(grey))[0]
    ends = np.empty((0, 2, 2)) if found is None else found.reshape(-1, 2, 2)
    ends = ends[np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1) >= shortest]
    return cv2.polylines(np.zeros(grey.shape, np.uint8), np.int32(ends.round()), False, 1) > 0


def photographs(folder: Path | None) -> None:
    """The photographs in ``bsds``, against the contours that people drew."""
    if folder is None:
        print("Skipped: no data folder was given.")
        return
    paths = sorted((folder / "bsds").glob("*.jpg"))
    colour = [imread(path) for path in paths]
    grey = [rgb2gray(image) for image in colour]
    votes = [imread(path.with_name(f"{path.stem}_votes.png")) for path in paths]

    def ours(images: list[np.ndarray], **parameters: object) -> Iterable:
        sketches = extract(images, **parameters)
        for threshold in np.arange(0.35, 0.66, 0.05):
            yield f"strength ≥ {threshold:.2f}", [sketch >= threshold for sketch in sketches]

    def cannys() -> Iterable:
        for sigma, high, ratio in product(
            [2, 2.5, 3, 3.5, 4], [0.09, 0.12, 0.15, 0.2, 0.25], [0.5, 0.75, 1]
        ):
            maps = [canny(image, sigma, ratio * high, high, mode="nearest") for image in grey]
            yield f"σ = {sigma}, thresholds {ratio * high:.3g} and {high}", maps

    def detectors() -> Iterable:
        for scale, shortest in product([0.3, 0.4, 0.5, 0.6, 0.8, 1], [0, 5, 10, 15, 20]):
            maps = [_line_segments(image, scale, shortest) for image in grey]
            yield f"scale {scale}, length ≥ {shortest}", maps

    print("| Method | F | Precision | Recall | Best setting |\n|---|---|---|---|---|")
    for name, candidates in [
        ("GHMT, defaults", ours(colour)),
        (
            "GHMT, each block alone",
            chain(*(ours(colour, n_levels=1, edge_cost=cost) for cost in (0, 0.75, 1.5))),
        ),
        ("GHMT, on grey", ours(grey)),
        ("GHMT, the paper's kind", ours(colour, kind="paper", scale=2)),
        ("Canny", cannys()),
        ("Line segment detector", detectors()),
    ]:
        print(f"| {name} | {_best_f(votes, candidates)} |", flush=True)


def speed(folder: Path | None) -> None:
    """Warm medians on two cores, which Canny has too but does not use."""

    def seconds(image: np.ndarray) -> float:
        extractor = GHMTContourExtractor(n_jobs=2).fit([image])
        return warm_median(partial(extractor.transform, [image]))[0]

    def cover(picture: np.ndarray, side: int) -> np.ndarray:
        padding = [(0, side - length) for length in picture.shape[:2]]
        return np.pad(picture, padding + [(0, 0)] * (picture.ndim - 2), mode="symmetric")

    print("| 1024×1024 | GHMT, ms | Canny, ms | Ratio |\n|---|---|---|---|")
    for name, picture in [("Grey", data.camera()), ("Colour", data.astronaut())]:
        image = cover(picture, 1024)
        grey = rgb2gray(image) if image.ndim == 3 else image / 255
        # Canny gets its image ready in whichever precision suits it.
        jobs = (partial(canny, grey.astype(dtype), 3) for dtype in (np.float32, np.float64))
        ours, theirs = seconds(image), min(warm_median(job)[0] for job in jobs)
        print(f"| {name} | {1e3 * ours:.1f} | {1e3 * theirs:.1f} | {theirs / ours:.1f}× |")
    for side in (1024, 2048):
        small, large = (seconds(cover(data.camera(), n)) for n in (side, round(side * 10**0.5)))
        print(f"Ten times the pixels of {side}×{side} take {large / small:.1f} times as long.")


def _edge(shape: tuple[int, int], centre: float, offset: float, angle: float) -> np.ndarray:
    rows, columns = np.indices(shape) - centre
    return np.clip(rows * np.cos(angle) + columns * np.sin(angle) - offset + 0.5, 0, 1)


def _figure_4(picture: np.ndarray) -> plt.Figure:
    """One node's six coefficients as an edge turns about its centre, then moves across it."""

    def node(offset: float, degrees: float) -> np.ndarray:
        edge = _edge((136, 136), 67.5, offset, np.radians(degrees))
        return Pyramid(edge, "dtcwt", 3).highpasses[2][8, 8]

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
    angles, offsets, names = np.arange(181), np.linspace(-4, 4, 33), range(15, 180, 30)
    left.plot(angles, [abs(node(0, angle)) for angle in angles], label=[f"{n}°" for n in names])
    left.set(xlabel="θ in degrees, at d = 0", ylabel="Magnitude", xticks=range(0, 181, 30))
    for subband, angle in enumerate(names):
        phases = np.unwrap(np.angle([node(offset, angle)[subband] for offset in offsets]))
        right.plot(offsets, phases - phases[len(phases) // 2])
    right.set(xlabel="d in pixels, at the subband's own θ", ylabel="Change of phase in radians")
    figure.legend(title="Subband", loc="outside right center")
    return figure


def _figure_5(picture: np.ndarray, scale: int = 3) -> plt.Figure:
    """Blocks of the picture above the edge that each one's own coefficients give."""
    extractor = GHMTContourExtractor(scale, kind="paper", n_levels=1).fit([picture])
    states, side = extractor.edge_states([picture], refine=True)[0][scale], 2**scale
    nodes = np.argwhere(abs(states[..., 0]) < 0.4 * side)
    blocks = [picture[row : row + side, column : column + side] for row, column in nodes * side]
    contrasts = np.array([block.std() for block in blocks])
    sectors = states[*nodes.T, 1] % np.pi // (np.pi / 6)
    figure = plt.figure(figsize=(10, 2.6), layout="constrained")
    axes = figure.subplot_mosaic(
        [["all", *range(6)], ["all", *range(6, 12)]], width_ratios=[2] + [1] * 6
    )
    show = {"cmap": "gray", "vmin": picture.min(), "vmax": picture.max()}
    axes["all"].imshow(picture, **show)
    for sector in range(6):  # the block of most contrast in each range of angles
        index = np.argmax(contrasts * (sectors == sector))
        block, (offset, angle) = blocks[index], states[*nodes[index]]
        step = _edge(block.shape, (side - 1) / 2, offset, angle)
        fitted = np.polyval(np.polyfit(step.ravel(), block.ravel(), 1), step)
        corner = nodes[index, ::-1] * side - 0.5
        axes["all"].add_patch(plt.Rectangle(corner, side, side, color=f"C{sector}", fill=False))
        axes[sector].imshow(block, **show)
        axes[sector].set_title(
            f"{offset:.1f} px, {np.degrees(angle):.0f}°", color=f"C{sector}", size=9
        )
        axes[sector + 6].imshow(fitted, **show)
    for panel in axes.values():
        panel.set(xticks=[], yticks=[])
    return figure


def _figure_7(picture: np.ndarray) -> plt.Figure:
    """Sketches with blocks of 1/128 and 1/64 of the picture's side."""
    figure, axes = plt.subplots(1, 2, figsize=(10, 5.3), layout="constrained")
    finest = max(round(np.log2(len(picture) / 128)), 1)
    for scale, panel in enumerate(axes, finest):
        [segments] = extract([picture], scale=scale, kind="paper", output="segments")
        ends, greys = segments[:, :4].reshape(-1, 2, 2)[..., ::-1], 1 - segments[:, [4, 4, 4]]
        panel.add_collection(LineCollection(ends, colors=greys, lw=1, capstyle="round"), False)
        panel.set(title=f"scale={scale}", aspect=1, xticks=[], yticks=[])
        panel.set(xlim=(0, picture.shape[1]), ylim=(picture.shape[0], 0))
    return figure


def _figure_of_grains() -> plt.Figure:
    """Generated grains, their polylines and their regions."""
    image = make_grains(1, side=256, scratch=0.8).image
    extractor = GHMTContourExtractor(output="polylines").fit([image])
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.7), layout="constrained")
    for panel in axes:
        panel.imshow(image, cmap="gray")
        panel.set_axis_off()
    for path in extractor.transform([image])[0]:
        axes[1].plot(path[:, 1], path[:, 0], lw=1.5, scalex=False, scaley=False)
    [regions] = extractor.set_params(output="regions").transform([image])
    axes[2].imshow(regions, cmap="tab10", vmin=1, vmax=10, alpha=0.5, interpolation="nearest")
    return figure


def figures(folder: Path | None, output: Path) -> None:
    picture = imread(folder / "pictures" / "cameraman.png") if folder else data.camera()
    output.mkdir(parents=True, exist_ok=True)
    for name, make in [("response", _figure_4), ("estimates", _figure_5), ("sketches", _figure_7)]:
        make(picture).savefig(output / f"contours-{name}.png", dpi=90)
        print(f"Wrote {output / f'contours-{name}.png'}")
    _figure_of_grains().savefig(output / "contours-grains.jpg", dpi=90)


def main() -> None:
    listed = shapes, photographs, lines, cells, lengths, speed, line_speed
    parts: dict[str, Callable] = {part.__name__: part for part in listed}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "data", nargs="?", type=Path, help="a folder with bsds/, field/ and pictures/"
    )
    parser.add_argument("--only", nargs="*", choices=parts, default=list(parts))
    parser.add_argument("--figures", type=Path, help="write the docs' figures in this folder")
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"\n## {name}\n")
        parts[name](arguments.data)
    if arguments.figures:
        figures(arguments.data, arguments.figures)


if __name__ == "__main__":
    main()
