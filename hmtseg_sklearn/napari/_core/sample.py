"""Images for a first try."""

from typing import Any

from ...datasets import load_sample_mosaic


def sample_layers() -> list[tuple[Any, dict[str, Any], str]]:
    """Two mosaics of brick, grass and gravel, as napari's layer data: one to paint, one to test.

    Examples
    --------
    >>> [(settings["name"], pixels.shape) for pixels, settings, _ in sample_layers()]
    [('mosaic', (512, 512)), ('another mosaic', (512, 512))]
    """
    return [
        (load_sample_mosaic(random_state=seed).image, {"name": name}, "image")
        for seed, name in enumerate(["mosaic", "another mosaic"])
    ]
