"""The parts of `benchmarks.contours` on lines, closed cells and lengths."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.color import rgb2gray
from skimage.feature import canny
from skimage.filters import sato
from skimage.io import imread
from skimage.morphology import disk, skeletonize
from skimage.util import img_as_float

from hmtseg_sklearn import GHMTContourExtractor, measure
from tests.contours.networks import make_curve, make_grains

SETS = ("membranes", "cracks", "lines/fields", "neurons")
SIGMAS = (1.5, 3)
Maps = list[np.ndarray]


def _load(folder: Path, name: str) -> tuple[Maps, Maps]:
    paths = sorted((folder / "field" / name).glob("[0-9].png"))
    truths = [imread(path.with_stem(f"{path.stem}_truth")) == 1 for path in paths]
    return [imread(path) for path in paths], truths


def _scorer(truths: Maps) -> Callable[[Maps], float]:
    """F within 2 pixels between skeletons, pooled. It shares no code with the extractor's."""
    widen = partial(ndimage.binary_dilation, structure=disk(2))
    middles = list(map(skeletonize, truths))
    nears = list(map(widen, middles))

    def score(maps: Maps) -> float:
        counts = np.zeros(4)
        for drawn, middle, near in zip(map(skeletonize, maps), middles, nears, strict=True):
            counts += near[drawn].sum(), drawn.sum(), widen(drawn)[middle].sum(), middle.sum()
        precision, recall = counts[0] / max(counts[1], 1), counts[2] / counts[3]
        return 2 * precision * recall / (precision + recall or 1)

    return score


def _cannys(greys: Maps) -> Iterator[Maps]:
    for sigma, high in product(SIGMAS, np.geomspace(0.02, 0.6, 14)):
        yield [canny(grey, sigma, high / 2, high, mode="nearest") for grey in greys]


def _satos(greys: Maps) -> Iterator[Maps]:
    for sigma, dark in product(SIGMAS, (True, False)):
        responses = [sato(grey, [sigma], black_ridges=dark) for grey in greys]
        for level in np.quantile(responses, 1 - np.geomspace(0.002, 0.45, 16)):
            yield [response > level for response in responses]


def lines(folder: Path | None) -> None:
    """Ours is fitted on the odd-numbered images. The peers get their best on the scored ones."""
    if folder is None:
        print("Skipped: no data folder was given.")
        return
    print("| Set | GHMT | It learned | With no traces | The paper's kind | Canny | Sato |")
    print("|---|---|---|---|---|---|---|")
    for name in SETS:
        images, truths = _load(folder, name)
        scored, score = images[1::2], _scorer(truths[1::2])
        greys = [rgb2gray(x) if x.ndim == 3 else img_as_float(x) for x in scored]
        fitted = [
            GHMTContourExtractor(kind=kind).fit(images[::2], y)
            for kind, y in [("auto", truths[::2]), ("auto", None), ("paper", truths[::2])]
        ]
        scores = [score(extractor.predict(scored)) for extractor in fitted]
        scores += [max(map(score, peer(greys))) for peer in (_cannys, _satos)]
        ours, *others = (f"{value:.3f}" for value in scores)
        learned = f"{fitted[0].kind_}, scale {fitted[0].scale_}, {fitted[0].threshold_:.2f}"
        print("| " + " | ".join([f"`{name}`", ours, learned, *others]) + " |", flush=True)


def cells(folder: Path | None) -> None:
    """Errors over three images, after a fit on a fourth with and without its traces."""
    print("| Grains | Count | Intercept | Count, traced | Intercept, traced |")
    print("|---|---|---|---|---|")
    for name, settings in {
        "32 px, walls of 2 px, noise 0.15": {},
        "Noise 0.4": {"noise": 0.4},
        "Eight scratches of contrast 0.7": {"n_scratches": 8, "scratch": 0.7},
        "Shades that vary by 0.3": {"shades": 0.3},
        "14 px, walls of 1.2 px": {"diameter": 14, "width": 1.2},
        "70 px, walls of 6 px": {"diameter": 70, "width": 6, "side": 640},
    }.items():
        first, *rest = (make_grains(seed, **{"side": 480} | settings) for seed in range(100, 104))
        truths, errors = [measure.grain_size(grains.numbers) for grains in rest], []
        for y in (None, [first.walls]):
            extractor = GHMTContourExtractor(output="regions").fit([first.image], y)
            found = list(map(measure.grain_size, extractor.transform([x.image for x in rest])))
            for key in ("count", "mean_intercept"):
                ours, true = (np.sum([row[key] for row in rows]) for rows in (found, truths))
                errors.append(f"{ours / true - 1:+.1%}")
        print("| " + " | ".join([name, *errors]) + " |", flush=True)
    if folder is not None:
        images, truths = _load(folder, "membranes")
        true = [ndimage.label(~truth)[1] for truth in truths[1::2]]
        for name, y in [("traces", truths[::2]), ("no traces", None)]:
            maps = (
                GHMTContourExtractor(output="regions").fit(images[::2], y).transform(images[1::2])
            )
            counts = [len(measure.object_table(own)["object"]) for own in maps]
            print(f"Cells of membranes, from {name}: {counts}, where there are {true}")


def lengths(folder: Path | None) -> None:
    """The worst of five noisy copies of a wave of contrast 1, with the defaults."""
    print("| Width | Noise | Length | Width found |\n|---|---|---|---|")
    for width, noise in product((1, 2, 4), (0.1, 0.25)):
        (curve, length), errors, widths = make_curve(width), [], []
        for seed in range(5):
            image = curve + np.random.default_rng(seed).normal(0, noise, curve.shape)
            table = measure.line_table(
                GHMTContourExtractor(output="polylines").fit_transform([image])[0]
            )
            errors.append(table["length"].sum() / length - 1)
            widths.append(np.average(table["width"], weights=table["length"]))
        print(f"| {width} | {noise} | {max(errors, key=abs):+.1%} | {np.mean(widths):.1f} |")


def line_speed(folder: Path | None) -> None:
    """The least processor time of seven calls on one thread, on 1024×1024 generated grains."""
    image, _, walls = make_grains(0, side=1024)

    def job(kind: str, output: str = "sketch") -> Callable:
        return partial(
            GHMTContourExtractor(2, kind=kind, output=output).fit([image]).transform, [image]
        )

    jobs = {
        '`kind="paper"`': job("paper"),
        '`kind="dark"`': job("dark"),
        '`kind="all"`': job("all"),
        "Dark polylines": job("dark", "polylines"),
        "Dark regions": job("dark", "regions"),
        "`fit` with no traces": partial(GHMTContourExtractor().fit, [image]),
        "`fit` with traces": partial(GHMTContourExtractor().fit, [image], [walls]),
        "Canny at σ = 3": partial(canny, image.astype(np.float32), 3),
        "Sato at σ = 1, 2 and 3": partial(sato, image.astype(np.float32), (1, 2, 3)),
    }
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _, (name, call) in product(range(7), jobs.items()):
        start = time.process_time()
        call()
        times[name].append(time.process_time() - start)
    print("| Job | ms |\n|---|---|")
    for name, own in times.items():
        print(f"| {name} | {1e3 * min(own):.0f} |")
