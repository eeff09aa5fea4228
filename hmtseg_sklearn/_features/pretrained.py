"""A pretrained network's features, as a transformer."""

import os
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._validation.parameters import check_flag, check_number
from .._wavelets import pixel_maps
from .._wavelets.base_transformers import MapTransformer
from . import windows
from .network import Network, load_network
from .selection import principal_components

MIN_ZOOM, MAX_ZOOM = 1 / 8, 8
TAIL = 0.001  # the share of training pixels that are darker than black, and brighter than white
HEADROOM = 0.25  # how far past black and white later images may go before they are clipped
# Where principal components point in RGB: to grey, from blue to red, and from green to magenta.
_OPPONENTS = np.array([[1, 1, 1], [0.5, 0, -0.5], [0.25, -0.5, 0.25]])


class PretrainedFeatures(MapTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Features from the last layer of a frozen, pretrained network. Needs the ``deep`` extra.

    Maps are on the network's own grid, of about 14 pixels to a cell for DINOv2. `fit` learns only
    how to show the images to the network, and needs no labels. A saved transformer holds the
    network's name and revision, and loads its weights when it first needs them.

    Parameters
    ----------
    model : str or path, default="facebook/dinov2-small"
        A folder that ``save_pretrained`` wrote, or else a name on the Hugging Face hub. It must
        be a vision transformer or a convolutional network that ``transformers.AutoModel`` knows,
        with weights as safetensors. No code from the folder or the hub is run.
    zoom : float, default=1
        How much to enlarge the images, from 1/8 to 8. At 2, cells are half as wide, which suits
        thin classes, and take four times as long.
    revision : str or None, default=None
        A branch, tag or commit on the hub. None takes the latest at `fit`.
    check_range : bool, default=True
        Whether to refuse images whose values show other units than in `fit`.

    Attributes
    ----------
    revision_ : str or None
        The hub's commit, which `transform` goes on using. None for a folder.
    checksum_ : str
        Of the weights. Other weights are refused, wherever ``model`` now points.
    n_features_out_ : int
    n_channels_, channel_names_, pixel_size_, units_, centres_, gains_
        As in `PyramidFeatures`.
    colours_ : ndarray of shape (3, n_channels + 1)
        Red, green and blue from 0 to 1, as weights of ``(image - centres_) * gains_`` and of 1.
    stride_ : int
        The side of a cell in the network's input.
    halo_, block_size_ : int
        The margin that a tile needs, and the grid that its corners must lie on.

    Examples
    --------
    >>> from hmtseg_sklearn import PretrainedFeatures
    >>> from hmtseg_sklearn.datasets import load_sample_mosaic
    >>> image = load_sample_mosaic((256, 512)).image
    >>> PretrainedFeatures().fit_transform([image])[0].shape  # doctest: +SKIP
    (18, 36, 384)
    """

    output = "pixels"

    def __init__(
        self,
        model: str | os.PathLike[str] = "facebook/dinov2-small",
        zoom: float = 1,
        *,
        revision: str | None = None,
        check_range: bool = True,
    ) -> None:
        self.model = model
        self.zoom = zoom
        self.revision = revision
        self.check_range = check_range

    @property
    def halo_(self) -> int:
        return self._layout().halo

    @property
    def block_size_(self) -> int:
        return self._layout().block_size

    def _layout(self) -> windows.Layout:
        check_is_fitted(self)
        return windows.Layout.of(self.stride_, self.zoom)

    def _check_parameters(self) -> None:
        if not (isinstance(self.model, str | os.PathLike) and os.fspath(self.model)):
            raise ValueError(f"model must be a folder or a name on the hub; got {self.model!r}.")
        if not isinstance(self.revision, str | None):
            raise ValueError(f"revision must be a string or None; got {self.revision!r}.")
        check_number("zoom", self.zoom, MIN_ZOOM, MAX_ZOOM, whole=False)
        check_flag("check_range", self.check_range)

    def _learn(self, pixels: np.ndarray) -> None:
        network = load_network(self.model, self.revision)
        self.revision_, self.checksum_ = network.revision, network.checksum
        self.stride_, self.n_features_out_ = network.stride, network.n_features
        self.centres_, self.gains_ = pixel_maps.learn_units(pixels)
        self.colours_ = _learn_colours((pixels - self.centres_) * self.gains_)

    def _feature_names(self) -> list[str]:
        return [f"pretrained{index}" for index in range(self.n_features_out_)]

    def _network(self) -> Network:
        network = load_network(self.model, self.revision_)
        if network.checksum != self.checksum_:
            raise ValueError(
                f"The weights of {os.fspath(self.model)!r} are not those that this transformer was "
                "fitted with. Point model to the original weights, or fit again."
            )
        return network

    def _colours(self, image: np.ndarray) -> np.ndarray:
        planes, _ = pixel_maps.standard_planes(
            image, self.centres_, self.gains_, windows.FILL_REACH
        )
        weights = self.colours_.astype(np.float32)
        rgb = np.einsum("kc,chw->khw", weights[:, :-1], planes) + weights[:, -1, None, None]
        return rgb.clip(-HEADROOM, 1 + HEADROOM)

    def _describe(self, images: list[np.ndarray]) -> list[np.ndarray]:
        network, layout = self._network(), self._layout()

        def describe(image: np.ndarray) -> np.ndarray:
            if image.ndim == 4:
                return np.stack(list(map(describe, image)))
            return windows.describe(image, self._colours, network, layout)

        return list(map(describe, images))

    def transform(self, X: Any) -> Any:
        """Give each cell of the images its features.

        Parameters
        ----------
        X : array of shape (n, H, W) or (n, H, W, C), or list of images
            The images, of any sizes.

        Returns
        -------
        list of float32 arrays of shape (h, w, n_features), or one array if X is one
            The cells span each image evenly. A cell is NaN if its own pixels and all its
            neighbours' are missing, so that interpolating at any other pixel meets no NaN.
        """
        batch = self._check_input(X)
        return batch.like_input(self._describe(batch.images))


def _learn_colours(values: np.ndarray) -> np.ndarray:
    """Three channels are shown as they are, and any other number by their principal components."""
    varying = np.flatnonzero(np.ptp(values, axis=0))  # an opaque alpha does not count
    if len(varying) == 3:
        weights = np.eye(values.shape[1])[varying]
    else:
        components = principal_components(values)
        weights = _OPPONENTS[: len(components)].T @ components
    rgb = values @ weights.T
    black, white = np.quantile(rgb, [TAIL, 1 - TAIL], axis=0)
    is_flat = black == white  # but perhaps for a few spots
    black, white = np.where(is_flat, [rgb.min(axis=0), rgb.max(axis=0)], [black, white])
    spans = np.where(white > black, white - black, 1)
    return np.column_stack([weights, -black]) / spans[:, None]
