"""The transforms' speed, and their features' accuracy, beside their peers.

python -m benchmarks.wavelets [DATA] [--only PART ...]
"""

import argparse
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pywt
from skimage.feature import graycomatrix, graycoprops, local_binary_pattern
from skimage.io import imread
from skimage.util import view_as_blocks
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from hmtseg_sklearn import DTCWTTransformer, HaarTransformer
from hmtseg_sklearn.datasets import load_textures

from .measure import warm_median

N_LEVELS = 4
PATCH = 32
PENALTIES = (1, 10, 100)


def _package_dtcwt(image: np.ndarray) -> object:
    """The dtcwt package's transform, with the two names that NumPy 2 dropped."""
    with warnings.catch_warnings(action="ignore"):
        import dtcwt

    def asfarray(array: np.ndarray, dtype: type = float) -> np.ndarray:
        return np.asarray(array, dtype if np.issubdtype(dtype, np.inexact) else float)

    with patch.multiple(np, create=True, asfarray=asfarray, issubsctype=np.issubdtype):
        return dtcwt.Transform2d().forward(image, N_LEVELS)


def speed(folder: Path | None) -> None:
    """Warm medians on two cores, which the peers have too but do not use."""

    def ours(transformer: HaarTransformer, image: np.ndarray) -> object:
        return transformer.transform([image])[0].highpasses

    print("| Transform | Pixels | Ours, ms | Peer, ms | Ratio |\n|---|---|---|---|---|")
    for name, kind, peer, side in [
        ("DTCWT, against dtcwt", DTCWTTransformer, _package_dtcwt, 1024),
        (
            "Haar, against pywt",
            HaarTransformer,
            partial(pywt.wavedec2, wavelet="haar", level=N_LEVELS),
            2048,
        ),
    ]:
        for dtype in ("uint8", "float32", "float64"):
            image = np.random.default_rng(0).uniform(0, 256, (side, side)).astype(dtype)
            transformer = kind(N_LEVELS, output="pyramid", n_jobs=2).fit([image])
            a, b = (
                warm_median(partial(job, image))[0] for job in (partial(ours, transformer), peer)
            )
            print(
                f"| {name} | {side}×{side} {dtype} | {1e3 * a:.1f} | {1e3 * b:.1f} | {b / a:.1f}× |"
            )


def _lbp(patches: np.ndarray, method: str, rings: list[tuple[int, int]]) -> np.ndarray:
    def histogram(image: np.ndarray, n_points: int, radius: int) -> np.ndarray:
        n_codes = n_points + 2 if method == "uniform" else n_points * (n_points - 1) + 3
        codes = local_binary_pattern(image, n_points, radius, method)
        return np.bincount(codes.astype(int).ravel(), minlength=n_codes)

    return np.array([np.hstack([histogram(image, *ring) for ring in rings]) for image in patches])


def _glcm(patches: np.ndarray) -> np.ndarray:
    names = ["contrast", "dissimilarity", "homogeneity", "energy", "correlation", "mean", "std"]
    angles = np.arange(4) * np.pi / 4
    matrices = (graycomatrix(image // 8, [1, 2, 4], angles, 32, True, True) for image in patches)
    return np.array(
        [np.ravel([graycoprops(matrix, name) for name in names]) for matrix in matrices]
    )


def patches(folder: Path | None) -> None:
    """Train on patches from the left half of each texture, and test on the right."""
    if folder is None:
        textures = list(load_textures().values())
    else:
        textures = [imread(path) for path in sorted(folder.glob("brodatz/mosaic8/class*.png"))]

    def cut(half: int) -> tuple[np.ndarray, np.ndarray]:
        parts = [np.array_split(texture, 2, axis=1)[half] for texture in textures]
        parts = [
            part[: len(part) // PATCH * PATCH, : len(part.T) // PATCH * PATCH] for part in parts
        ]
        parts = [view_as_blocks(part, (PATCH, PATCH)).reshape(-1, PATCH, PATCH) for part in parts]
        return np.concatenate(parts), np.repeat(range(len(parts)), list(map(len, parts)))

    (X_train, y_train), (X_test, y_test) = cut(0), cut(1)
    oriented = partial(_lbp, method="nri_uniform", rings=[(8, 1), (8, 2), (8, 3)])
    print(f"{len(textures)} textures, {len(X_train)} training and {len(X_test)} test patches\n")
    print("| Features | Columns |", " | ".join(f"Accuracy, C={C}" for C in PENALTIES), "| ms |")
    print("|---" * (3 + len(PENALTIES)) + "|")
    for name, describe in [
        ("DTCWT", DTCWTTransformer().fit_transform),
        ("Haar", HaarTransformer().fit_transform),
        (
            "LBP, rotation-invariant",
            partial(_lbp, method="uniform", rings=[(8, 1), (16, 2), (24, 3)]),
        ),
        ("LBP, oriented", oriented),
        ("GLCM", _glcm),
        ("Oriented LBP and GLCM", lambda X: np.hstack([oriented(X), _glcm(X)])),
    ]:
        train, (seconds, test) = describe(X_train), warm_median(partial(describe, X_test))
        models = (make_pipeline(StandardScaler(), SVC(C=C)).fit(train, y_train) for C in PENALTIES)
        scores = " | ".join(f"{model.score(test, y_test):.1%}" for model in models)
        print(f"| {name} | {test.shape[1]} | {scores} | {1e3 * seconds:.0f} |")


def main() -> None:
    parts = {part.__name__: part for part in (speed, patches)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, help="a folder with brodatz/mosaic8/")
    parser.add_argument("--only", nargs="*", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"\n## {name}\n")
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
