"""A paragraph for a methods section, from what ``run.json`` records."""

from typing import Any

from .._ledger import Json
from .markup import number

EVIDENCE = {
    "hmt": "wavelet-domain hidden Markov trees",
    "pixels": "a small neural network on each pixel's surroundings",
    "classifier": "a classifier on further features",
}
JOINS = {1: "sides", 2: "sides or corners (voxels: faces or edges)", 3: "sides, edges or corners"}
UNCHECKED = "Areas are those of the labels, with no correction for their errors."
CHECKED = (
    "Areas were estimated from a random sample of points, stratified by mapped class and checked "
    "by eye (Olofsson et al. 2014), with intervals by profile likelihood."
)


def methods(run: Json, n_images: int, rules: Json, is_checked: bool) -> str:
    """``rules`` are the settings of the objects."""
    areas = CHECKED if is_checked else UNCHECKED
    return " ".join([*_segmenting(run, n_images), areas, *_measuring(rules)])


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _segmenting(run: Json, n_images: int) -> list[str]:
    model = run["model"]
    names, fitted = [entry["name"] for entry in model["classes"]], model["fitted"]
    weights = {x: w for x, w in fitted.get("evidence_weights", {}).items() if w}
    kinds = [f"{EVIDENCE[x]} (weight {number(w, 2)})" for x, w in weights.items()]
    sentences = [
        f"{n_images:,} {'image was' if n_images == 1 else 'images were'} segmented into "
        f"{len(names)} classes ({_listed(names)}) with hmtseg-sklearn {run['version']}, which "
        "extends the boundary refinement method of Mor and Aladjem (2005).",
        f"The model (checksum {model['hash'][:12]}) was trained on [say which images were labelled,"
        f" how, and by whom]{f', and used {_listed(kinds)}' if kinds else ''}.",
    ]
    if model["settings"].get("adapt") is True:
        sentences.append("Each image's exposure was corrected to that of the training images.")
    if run["reading"].keys() & {"region", "nodata"}:
        sentences.append("Pixels outside the region of interest, or with no data, were left out.")
    return sentences


def _measuring(rules: Json) -> list[str]:
    sentences = [
        f"Objects were pixels of one class joined by their {JOINS[rules['connectivity']]}."
    ]
    if holes := rules["fill_holes"]:
        limits: dict[Any, str] = {"auto": " under the least size of an object", "True": ""}
        limit = limits.get(str(holes), f" of up to {holes} pixels")
        sentences.append(f"Their holes{limit} were filled.")
    if rules["split"]:
        sentences.append("Touching objects were parted by a watershed of the distance transform.")
    if sizes := [f"{x:,} pixels ({k})" for k, x in rules.get("min_sizes", {}).items() if x > 1]:
        sentences.append(f"Objects under {_listed(sizes)} were left out of all images alike.")
    elif "min_sizes" not in rules and rules["min_size"] > 1:
        sentences.append(f"Objects under {rules['min_size']:,} pixels were left out.")
    return [
        *sentences,
        "Objects that touched the edge counted as a half in densities. They were left out of the "
        "percentiles of equivalent diameter, in which the others had Miles-Lantuéjoul weights.",
    ]
