"""``hmtseg info``."""

from argparse import Namespace
from typing import Any

from .. import batch, io
from .console import percent, pixel_sides, print_table, printable

RECALLS = {"training_recall": "recall on its own labels", "validation_recall": "held-back recall"}


def run(args: Namespace) -> None:
    about = batch.describe_model(io.load_model(args.model), args.model)
    fitted = about["fitted"]
    recalls = {title: fitted[key] for key, title in RECALLS.items() if key in fitted}
    rows = [
        (*entry.values(), *(percent(float(values[place])) for values in recalls.values()))
        for place, entry in enumerate(about["classes"])
    ]
    print_table([("class", "value", "colour", *recalls), *rows])
    chosen = {
        key: fitted[key] for key in ("evidence", "smoothness", "coarse_scale") if key in fitted
    }
    lines = {
        "Channels": ", ".join(fitted.get("channel_names", []))
        or f"{fitted['n_channels']}, unnamed",
        "Pixel size": pixel_sides(fitted["pixel_size"]) if "pixel_size" in fitted else "unknown",
        "Transformers": ", ".join(about["transformers"]),
        "Settings": _pairs(about["settings"]),
        "Chosen by fit": _pairs(chosen),
        "Weights": _pairs(fitted.get("evidence_weights", {})),
        "SHA-256": about["hash"],
    }
    for title, text in lines.items():
        if text:
            print(printable(f"{title}: {text}"))


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{k}={x:.3g}" if isinstance(x, float) else f"{k}={x}" for k, x in values.items()
    )
