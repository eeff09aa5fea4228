"""Scenes of five classes that overlap, so that every weight in a model moves its results."""

import numpy as np
from scipy.ndimage import gaussian_filter

# Grain down and across, contrast, and mean colour.
LOOKS = [
    ((0.9, 0.5), 20, (120, 120, 120)),
    ((0.5, 0.9), 20, (120, 122, 118)),
    ((0.7, 0.7), 24, (128, 120, 120)),
    ((0.7, 0.7), 15, (112, 118, 124)),
    ((1.1, 1.1), 18, (124, 126, 120)),
]


def look(code, shape, seed):
    grain, contrast, mean = LOOKS[code]
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(*shape, 3)), (*grain, 0.8))
    return np.clip(mean + contrast * noise / noise.std(), 0, 255).astype(np.uint8)


def scene(shape, seed):
    """A colour image and its truth."""
    fields = np.random.default_rng(seed).normal(size=(len(LOOKS), *shape))
    truth = gaussian_filter(fields, (0, 9, 9), mode="wrap").argmax(axis=0)
    looks = [look(code, shape, 100 * seed + code) for code in range(len(LOOKS))]
    return np.choose(truth[:, :, None], looks), truth


def with_holes(image):
    missing = np.zeros(image.shape, bool)
    missing[13:51, 45:83] = missing[60] = missing[7::19, 5::23] = True
    return np.ma.masked_array(image, missing)


def results(model, image):
    """All that a segmenter, or a pipeline that ends in one, says of an image."""
    segmenter = model[-1] if hasattr(model, "steps") else model
    [labels], [scales] = model.predict([image]), segmenter.predict_scales([image])
    novelty = model.segment([image])[0].novelty if hasattr(model, "segment") else np.zeros((1, 1))
    known = np.full(labels.shape, segmenter.missing_label_, labels.dtype)
    known[..., 20:24, 5:40] = segmenter.classes_[0]
    [swayed] = segmenter.predict_proba([image], known=[known])
    return {
        "swayed": swayed[..., :64:3, :64:3, :].astype(np.float16),
        "novelty": novelty[..., ::3, ::3].astype(np.float16),
        "labels": labels,
        "probabilities": model.predict_proba([image])[0][..., ::3, ::3, :].astype(np.float16),
        "boundary": scales[min(1, max(scales))].boundary.astype(np.float16),
        "grid": (segmenter.halo_, segmenter.block_size_),
        "choices": (segmenter.evidence_, segmenter.smoothness_),
        "legend": getattr(segmenter, "legend_", None),
    }
