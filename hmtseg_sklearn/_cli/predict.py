"""``hmtseg predict``."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from .._colors import hex_color
from ..io._folders import check_outputs, list_images, written_whole
from ..io._legend import LabelFormat
from ..io._pixels import as_image
from ..io._rasters import plan, read_raster
from ..io._writers import overlay, write_labels, write_probabilities, write_shares
from .console import for_each, in_terms_of, print_table, printable
from .models import load_model


def _outputs(path: Path, suffix: str, args: Namespace) -> dict[str, Path]:
    """Extras go in subfolders, so that the folder itself can be given to --masks."""
    outputs = {"labels": args.output / f"{path.stem}{suffix}"}
    if args.overlays:
        outputs["overlay"] = args.output / "overlays" / f"{path.stem}.png"
    if args.probabilities:
        name = f"{path.stem}{'.zarr' if suffix == '.zarr' else '.tif'}"
        outputs["probabilities"] = args.output / "probabilities" / name
    return outputs


def run(args: Namespace) -> int:
    model, segmenter = load_model(args)
    form = LabelFormat(segmenter)
    paths = list_images(args.images)
    plans: dict[Path, tuple[str, bool]] = {}
    for_each(paths, "Opening", lambda path: plans.update({path: plan(path)}))
    outputs = {path: _outputs(path, suffix, args) for path, (suffix, _) in plans.items()}
    table = [args.output / "shares.csv"] if args.shares else []
    planned = [output for files in outputs.values() for output in files.values()]
    check_outputs([*planned, *table], [args.model, *paths], args.overwrite)

    counts: dict[Path, np.ndarray] = {}

    def segment(path: Path) -> None:
        segment_file = _segment_in_memory
        if plans[path][1]:
            from .streaming import segment_streamed as segment_file
        with ExitStack() as stack:
            drafts = {k: stack.enter_context(written_whole(p)) for k, p in outputs[path].items()}
            histogram = segment_file(path, model, segmenter, form, drafts)
        counts[path] = histogram[form.indices[:-1]]

    for_each(plans, "Segmenting", segment)
    if counts:
        for path in table:
            with written_whole(path) as draft:
                write_shares(draft, counts, form)
        _print_key(form)
        print(f"Wrote {len(counts)} of {len(paths)} label image(s) to {printable(args.output)}")
    return int(len(counts) < len(paths))


def _segment_in_memory(
    path: Path, model: Any, segmenter: Any, form: LabelFormat, drafts: dict[str, Path]
) -> np.ndarray:
    """Write one image's results, and return the number of pixels with each palette index."""
    raster = read_raster(path)
    image = as_image(raster, segmenter.n_channels_)
    with in_terms_of([path]):
        if "probabilities" in drafts:
            [probabilities] = model.predict_proba([image])
            write_probabilities(drafts["probabilities"], probabilities, form, raster.geo_tags)
            indices = form.decide(probabilities)
        else:
            indices = form.encode(model.predict([image])[0])
    write_labels(drafts["labels"], indices, form, raster.geo_tags)
    if "overlay" in drafts:
        overlay(image, indices, form).save(drafts["overlay"])
    return np.sum([np.bincount(row, minlength=256) for row in indices], axis=0)


def _print_key(form: LabelFormat) -> None:
    rows = [
        (form.legend.title(number), index, hex_color(form.colors[number]))
        for number, index in zip(form.numbers, form.indices, strict=False)
    ]
    print_table([("class", "value", "colour"), *rows])
