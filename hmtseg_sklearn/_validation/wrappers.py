"""Finding the segmenter inside pipelines and searches."""

from typing import Any


def split_model(model: Any) -> tuple[list[Any], Any]:
    """Return a fitted model's transformers, in order, and the segmenter that follows them."""
    if hasattr(model, "missing_label_"):
        return [], model
    # Imported here, since reading and segmenting files need no scikit-learn.
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    if isinstance(model, Pipeline):
        *head, last = (step for _, step in model.steps)
        transformers, segmenter = split_model(last)
        return _flattened(head) + transformers, segmenter
    if hasattr(model, "best_estimator_"):
        return split_model(model.best_estimator_)
    check_is_fitted(model)
    raise ValueError(
        f"The model ends in {type(model).__name__}, but must be a fitted segmenter, or a "
        "pipeline or refitted search that ends in one."
    )


def _flattened(steps: list[Any]) -> list[Any]:
    """The transformers among a pipeline's steps, with those of the pipelines within it."""
    from sklearn.pipeline import Pipeline

    found = []
    for step in steps:
        if isinstance(step, Pipeline):
            found += _flattened([inner for _, inner in step.steps])
        elif step not in (None, "passthrough"):
            found.append(step)
    return found


def input_step(model: Any) -> Any:
    """The step that knows the images' ``n_channels_``, ``channel_names_`` and ``pixel_size_``.

    That is the segmenter, unless its own channels are the features of a step before it.
    """
    transformers, segmenter = split_model(model)
    return next((x for x in transformers if getattr(x, "output", None) == "pixels"), segmenter)


def apply_transformers(transformers: list[Any], X: Any) -> Any:
    """What the segmenter receives when the model is given ``X``."""
    for transformer in transformers:
        X = transformer.transform(X)
    return X
