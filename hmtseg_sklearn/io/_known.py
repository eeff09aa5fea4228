"""Mask files as the labels that a model must keep when it predicts."""

import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from .._validation.targets import check_targets
from .._validation.wording import setting
from ._alignment import MissedImage
from ._image import Image
from ._legend import LabelFormat
from ._numbering import MaskSet


class KnownLabels:
    """``pairs`` gives each image's mask or None. The options are those of `MaskSet`."""

    def __init__(self, model: Any, pairs: dict[Path, Path | None], **options: Any) -> None:
        self.model, self.pairs, self.options = model, pairs, options
        self.n_uses = Counter(pairs.values())

    def read(self, path: Path, image: Image) -> np.ndarray | None:
        """The ``known`` of the image from ``path``, in the model's own labels."""
        if (file := self.pairs[path]) is None:
            return None
        masks = MaskSet(self.model, **self.options)
        try:
            masks.add(file, image)
        except MissedImage:
            if self.n_uses[file] > 1:  # one file for a whole map need not reach every sheet
                return None
            raise
        [mask], legend, ignore_label = masks.numbered()
        # A background that passed for a class would be kept, and so be the whole result.
        numbers, [codes], _ = check_targets([mask], [mask.shape], ignore_label, True, ndim=None)
        form = LabelFormat.of(self.model)
        if new := [legend.describe(x) for x in numbers.tolist() if x not in form.numbers]:
            raise ValueError(
                f"{file} holds classes that the model lacks: {', '.join(new)}. Fit again with "
                f"them, or name an unlabelled value with {setting('ignore_label')}."
            )
        if codes.min() >= 0:
            warnings.warn(
                f"{file} labels every pixel of {path}, so none is left to predict. If one value "
                f"is its background, name it with {setting('ignore_label')}.",
                stacklevel=2,
            )
        labels = form.classes[[*map(form.numbers.index, numbers.tolist()), 0]]
        return np.ma.masked_array(labels[codes], codes < 0)
