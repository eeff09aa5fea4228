"""The clusterer beside Gabor energies with k-means, and the detector on planted and real defects.

    python -m benchmarks.unlabelled [DATA] [--only PART ...] [--jobs N]

DATA is a folder with a tasks.json, and a field/tasks.json for the real images.
Without it, the sample textures serve. Textures come from the training patches of the ``brodatz``
suite.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, ndimage
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score

from hmtseg_sklearn import TextureAnomalyDetector, TextureClusterer, io, metrics
from hmtseg_sklearn.datasets import load_textures, make_mosaic

from .measure import Row, print_rows, warm_median
from .tasks import load_tasks

FREQUENCIES, N_ANGLES, SMOOTHING = (0.04, 0.08, 0.16, 0.32), 6, 10
KINDS = ("smear", "stain", "foreign", "scratch")
OTHER_KINDS = ("turned", "noise", "hole", "wide smear", "wide stain")
N_GENERATED = 40
SEED = 200
UNLIKE_SETS = (
    "axons",
    "coating",
    "crops",
    "glands",
    "membranes",
    "mitochondria",
    "neurons",
    "nuclei",
    "sandstone",
    "seismic",
    "steel",
    "superalloy",
)
ORDER = (1, 4, 2, 5, 3, 6)  # mixes each set's two halves, which may have different sources


class Mosaic(NamedTuple):
    suite: str
    image: np.ndarray
    truth: np.ndarray

    @property
    def k(self) -> int:
        return len(np.unique(self.truth[self.truth >= 0]))


class Data(NamedTuple):
    folder: Path | None
    mosaics: list[Mosaic]
    texture_sets: list[list[np.ndarray]]  # no texture occurs twice in a set
    n_jobs: int

    @property
    def textures(self) -> list[np.ndarray]:
        return [texture for textures in self.texture_sets for texture in textures]


def load(folder: Path | None, n_jobs: int) -> Data:
    """The published mosaics, and generated ones of two to six textures, some in several regions."""
    tasks = list(load_tasks(folder, ("prague", "brodatz", "randen"))) if folder else []
    mosaics = [Mosaic(task.suite, task.X_test[0], task.y_test[0]) for task in tasks]
    samples = list(load_textures().values())
    sets = [task.X_train for task in tasks if task.suite == "brodatz"] or [samples]
    rng = np.random.default_rng(SEED)
    for index in range(N_GENERATED):
        k = min(2 + index % 5, max(map(len, sets)))
        rich = [textures for textures in sets if len(textures) >= k]
        textures = rich[rng.integers(len(rich))]
        chosen = [textures[i] for i in rng.choice(len(textures), k, replace=False)]
        side, n_regions = rng.choice([256, 384, 512]), k + rng.choice([0, 0, 2])
        made = make_mosaic(chosen, shape=(side, side), n_regions=n_regions, random_state=rng)
        mosaics.append(Mosaic("generated", *made))
    return Data(folder, mosaics, sets, n_jobs)


def gabor_k_means(image: np.ndarray, k: int) -> np.ndarray:
    """Smoothed Gabor magnitudes and channel means, standardised, into k-means."""
    channels = np.moveaxis(np.atleast_3d(image), 2, 0).astype(np.float32)
    margin = 32
    spectrum = fft.fft2(np.pad(channels.mean(axis=0) - channels.mean(), margin, "reflect"))
    down, across = np.meshgrid(*map(fft.fftfreq, spectrum.shape), indexing="ij", sparse=True)
    maps = list(channels)
    for frequency in FREQUENCIES:
        for angle in np.arange(N_ANGLES) * np.pi / N_ANGLES:
            squares = (down - frequency * np.sin(angle)) ** 2
            squares = squares + (across - frequency * np.cos(angle)) ** 2
            gain = np.exp(-squares / (2 * (0.283 * frequency) ** 2))  # an octave wide
            response = fft.ifft2(spectrum * gain.astype(np.float32))
            maps.append(np.abs(response)[margin:-margin, margin:-margin])
    features = np.stack([ndimage.gaussian_filter(x, SMOOTHING).ravel() for x in maps], axis=1)
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    clusterer = KMeans(k, n_init=4, random_state=0).fit(features[::15])
    return clusterer.predict(features).reshape(image.shape[:2])


def _by_suite(mosaics: list[Mosaic], measure: Callable[[Mosaic], Row]) -> Iterator[Row]:
    suites = defaultdict(list)
    for mosaic in mosaics:
        suites[mosaic.suite].append(mosaic)
    for suite, members in suites.items():
        rows = list(map(measure, members))
        means = {key: 100 * float(np.mean([row[key] for row in rows])) for key in rows[0]}
        yield {"suite": suite, "mosaics": len(rows)} | means


def clusters(data: Data) -> Iterator[Row]:
    """Error in % after the best matching of labels, given the true number of textures."""

    def measure(mosaic: Mosaic) -> Row:
        [ours] = TextureClusterer(mosaic.k, n_jobs=data.n_jobs).fit_predict([mosaic.image])
        results = {"ours": ours, "Gabor and k-means": gabor_k_means(mosaic.image, mosaic.k)}
        return {name: metrics.matched_error(mosaic.truth, x) for name, x in results.items()}

    return _by_suite(data.mosaics, measure)


def auto(data: Data) -> Iterator[Row]:
    """How often "auto" finds the number, in %, on up to six textures and on one alone."""

    def measure(mosaic: Mosaic) -> Row:
        miss = TextureClusterer(n_jobs=data.n_jobs).fit([mosaic.image]).n_clusters_ - mosaic.k
        return {"within one": abs(miss) <= 1, "exact": miss == 0}

    alone = [Mosaic("one texture", x, np.zeros(x.shape, int)) for x in data.textures[1::2]]
    return _by_suite([x for x in data.mosaics if x.k <= 6] + alone, measure)


def speed(data: Data) -> Iterator[Row]:
    """Seconds for 512×512 pixels, and for 2048×2048 in four tiles, once warm."""
    textures = (max(data.texture_sets, key=len) * 2)[:6]
    image, _ = make_mosaic(textures, n_regions=6, random_state=SEED)
    detector = TextureAnomalyDetector(n_jobs=data.n_jobs)
    jobs: dict[str, Callable[[], Any]] = {
        "six clusters": lambda: TextureClusterer(6, n_jobs=data.n_jobs).fit_predict([image]),
        "Gabor and k-means": lambda: gabor_k_means(image, 6),
        "detector: fit": lambda: detector.fit([image]),
        "detector: predict": lambda: detector.predict([image]),
        "detector: predict, 2048×2048": lambda: detector.predict([np.tile(image, (4, 4))]),
    }
    for name, job in jobs.items():
        seconds, _ = warm_median(job)
        start = process_time()
        job()
        yield {"job": name, "seconds": seconds, "CPU seconds": process_time() - start}


def plant(
    image: np.ndarray, kind: str, other: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """An 8-bit image with a defect, and its mask. Most are 30 to 40 pixels across, or 3 wide."""
    values, (height, width) = image.astype(float), image.shape
    radius = 50 if kind.startswith("wide") else 4 if kind == "hole" else rng.uniform(15, 20)
    down, across = (
        np.indices(image.shape)[axis] - rng.uniform(radius + 5, side - radius - 5)
        for axis, side in enumerate(image.shape)
    )
    mask, sign, coin = np.hypot(down, across) < radius, rng.choice([-1, 1]), rng.random() < 0.5
    if kind.endswith("smear"):
        values = ndimage.gaussian_filter(values, rng.uniform(1.5, 3))
    elif kind.endswith("stain"):
        values = values * rng.uniform(0.5, 0.7) if coin else values + sign * rng.uniform(35, 55)
    elif kind == "foreign":
        values = other[:height, :width]
    elif kind == "turned":
        values = np.tile(values[:, :height].T, width // height + 1)[:, :width]
    elif kind == "noise":
        values = values + rng.normal(0, 12, image.shape)
    elif kind == "hole":
        values = rng.normal(12, 3, image.shape)
    else:
        angle = rng.uniform(0, np.pi)
        along = down * np.sin(angle) + across * np.cos(angle)
        aside = down * np.cos(angle) - across * np.sin(angle)
        mask = (abs(along) < rng.uniform(25, 50)) & (abs(aside) < 1.5)
        values = np.full(image.shape, 128 + sign * 108) if coin else values + sign * 80
    return np.where(mask, values, image).clip(0, 255).round().astype(np.uint8), mask


def _halves(data: Data) -> Iterator[tuple[TextureAnomalyDetector, np.ndarray, np.ndarray]]:
    """A detector of each texture's left half, with its right half and another texture, on end."""
    for textures in data.texture_sets:
        for index, texture in enumerate(textures):
            left, right = np.split(texture.T, 2)
            detector = TextureAnomalyDetector(n_jobs=data.n_jobs).fit([left])
            yield detector, right, textures[index - 1].T


def defects(data: Data) -> Iterator[Row]:
    """Pixel AUROC of planted defects: fitted on half of each texture, and planted in the rest."""
    rng, areas = np.random.default_rng(SEED), defaultdict(list)
    for detector, part, other in _halves(data):
        for kind in KINDS + OTHER_KINDS:
            image, mask = plant(part, kind, other, rng)
            areas[kind].append(
                roc_auc_score(mask.ravel(), -detector.score_samples([image])[0].ravel())
            )
    rows = {kind: areas[kind] for kind in KINDS}
    rows["those four"] = np.mean(list(rows.values()), axis=0).tolist()
    for kind, values in (rows | areas).items():
        yield {"defect": kind, "mean": np.mean(values), "median": np.median(values)}


def false_alarms(data: Data) -> Iterator[Row]:
    """The % of pixels that are flagged in each texture's unseen half, when 1% is asked."""
    shares = defaultdict(list)
    for detector, part, other in _halves(data):
        cases = {"good": part, "good, at 70% brightness": (0.7 * part).round().astype(np.uint8)}
        for name, image in (cases | {"another texture": other[: len(part)]}).items():
            shares[name].append(100 * np.mean(detector.predict([image])[0] < 0))
    for name, values in shares.items():
        low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
        yield {"part": name, "lower quartile": low, "median": median, "upper quartile": high}


def cracks(data: Data) -> Iterator[Row]:
    """Pixel AUROC of road cracks, fitted on other images with their cracks masked out."""
    for task in load_tasks(data.folder / "field", ("masks/cracks",)) if data.folder else ():
        good = [
            np.ma.masked_array(image, np.broadcast_to(mask[:, :, None] != 0, image.shape))
            for image, mask in zip(task.X_train, task.y_train, strict=True)
        ]
        scores = TextureAnomalyDetector(n_jobs=data.n_jobs).fit(good).score_samples(task.X_test)
        pairs = [(y.ravel() == 1, -x.ravel()) for y, x in zip(task.y_test, scores, strict=True)]
        pooled = roc_auc_score(*map(np.concatenate, zip(*pairs, strict=True)))
        each = np.mean([roc_auc_score(*pair) for pair in pairs])
        yield {"task": task.name, "pooled": pooled, "mean of the images": each}


def _judge(name: str, good: list[tuple[float, int]], faulty: list[tuple[float, int]]) -> Row:
    """From each part's score and verdict."""
    scores, verdicts = np.array(good + faulty).T
    is_faulty = np.arange(len(scores)) >= len(good)
    return {
        "parts": name,
        "AUROC": roc_auc_score(is_faulty, -scores),
        "good, called faulty": f"{np.sum(verdicts[~is_faulty] < 0)} of {len(good)}",
        "faulty, found": f"{np.sum(verdicts[is_faulty] < 0)} of {len(faulty)}",
    }


def _inspect(detector: TextureAnomalyDetector, images: list[Any]) -> list[tuple[float, int]]:
    _, scores, verdicts = detector.inspect(images)
    return list(zip(scores, verdicts, strict=True))


def whole_parts(data: Data) -> Iterator[Row]:
    """Whole parts, when 5% of the good ones may be called faulty."""
    rng, good, faulty = np.random.default_rng(SEED), [], []
    for detector, part, other in _halves(data):
        good += _inspect(detector, [part])
        faulty += _inspect(detector, [plant(part, kind, other, rng)[0] for kind in KINDS])
    yield _judge("textures, fitted on one half", good, faulty)
    if data.folder is None:
        return
    folder = data.folder / "field" / "defects" / "commutators"
    sound, cracked = (
        [io.read_image(folder / f"{kind}{number}.png") for number in range(1, 11)]
        for kind in ("good", "bad")
    )
    for name, first in (("odd", 0), ("even", 1)):
        detector = TextureAnomalyDetector(n_jobs=data.n_jobs).fit(sound[first::2])
        results = _inspect(detector, sound[1 - first :: 2]), _inspect(detector, cracked)
        yield _judge(f"commutators, fitted on the {name} ones", *results)
    good, faulty = [], []
    for index, image in enumerate(sound):
        detector = TextureAnomalyDetector(n_jobs=data.n_jobs).fit([image])
        good += _inspect(detector, sound[:index] + sound[index + 1 :])
        faulty += _inspect(detector, cracked)
    yield _judge("commutators, fitted on each one alone", good, faulty)


def unlike_parts(data: Data) -> Iterator[Row]:
    """Good parts that differ far more than products do: each field set's images, in turn."""
    for n_good in (1, 2, 5) if data.folder else ():
        verdicts: list[int] = []
        for name in UNLIKE_SETS:
            images = [io.read_image(data.folder / "field" / name / f"{i}.png") for i in ORDER]
            for start in range(len(images)):
                turned = images[start:] + images[:start]
                detector = TextureAnomalyDetector(check_range=False, n_jobs=data.n_jobs)
                verdicts += list(detector.fit(turned[:n_good]).predict_images(turned[n_good:]))
        n_faulty = np.count_nonzero(np.less(verdicts, 0))
        yield {"good images": n_good, "called faulty": f"{n_faulty} of {len(verdicts)}"}


PARTS = {
    x.__name__: x
    for x in (clusters, auto, defects, false_alarms, cracks, whole_parts, unlike_parts, speed)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    data = load(args.data, args.jobs)
    for name in args.only:
        print(f"\n{PARTS[name].__doc__}\n")
        print_rows(PARTS[name](data))


if __name__ == "__main__":
    main()
