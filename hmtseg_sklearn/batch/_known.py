"""Mask files as the labels that a model must keep when it predicts."""

import warnings
from typing import Any

import numpy as np

from .._validation.targets import check_targets
from .._validation.wording import setting
from ..io._alignment import MissedImage
from ..io._legend import LabelFormat
from ..io._numbering import MaskSet
from ._job import Source


def read_known(model: Any, source: Source, is_shared: bool, **options: Any) -> np.ndarray | None:
    """An image's ``known``, in the model's own labels. The options are those of `MaskSet`."""
    file = source.mask
    assert file is not None
    masks = MaskSet(model, **options)
    try:
        masks.add(file, source.header)
    except MissedImage:
        if is_shared:  # one file for a whole map need not reach every sheet
            return None
        raise
    [mask], legend, ignore_label = masks.numbered()
    # A background that passed for a class would be kept, and so be the whole result.
    numbers, [codes], _ = check_targets([mask], [mask.shape], ignore_label, True, ndim=None)
    form = LabelFormat.of(model)
    if new := [legend.describe(x) for x in numbers.tolist() if x not in form.numbers]:
        raise ValueError(
            f"{file} holds classes that the model lacks: {', '.join(new)}. Fit again with "
            f"them, or name an unlabelled value with {setting('ignore_label')}."
        )
    if codes.min() >= 0:
        warnings.warn(
            f"{file} labels every pixel of {source.path}, so none is left to predict. If one value "
            f"is its background, name it with {setting('ignore_label')}.",
            stacklevel=2,
        )
    labels = form.classes[[*map(form.numbers.index, numbers.tolist()), 0]]
    return np.ma.masked_array(labels[codes], codes < 0)
