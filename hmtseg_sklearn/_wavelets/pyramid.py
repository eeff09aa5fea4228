"""An image with its wavelet."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._grid.maps import grid_shape
from .._grid.missing import fill_missing, missing_pixels
from .._persistence import reduce_by_public_name
from .._validation.images import Decomposed, acquisition_of
from . import wavelets

MAX_LEVELS = 16


class Pyramid(Decomposed):
    """An image with its wavelet, whose coefficients are computed when first asked for.

    The wavelet transformers make these with ``output="pyramid"``, and the HMT estimators take
    them in place of images. The coefficients may be edited in place or assigned to. Missing
    pixels are filled from their neighbours before the transform, and come back as NaN.

    Parameters
    ----------
    image : ndarray of shape (H, W) or (H, W, C)
        Kept as it is, without a copy.
    wavelet : str, default="haar"
        ``"haar"``, ``"dtcwt"`` or ``"dtcwt:BIORT:QSHIFT"``.
    n_levels : int or None, default=None
        The depth. None lets an estimator go as deep as it needs, and gives three `highpasses`.
    n_jobs : int or None, default=None
        Threads that compute the coefficients.

    Attributes
    ----------
    image : ndarray of shape (H, W) or (H, W, C)
        The image, which edits to the coefficients leave as it is.
    wavelet : str
        The full name: ``"haar"`` or ``"dtcwt:BIORT:QSHIFT"``.
    highpasses : list of ndarray of shape (h, w, n_subbands) or (h, w, n_subbands, C)
        Each level's details, finest first. Level k has ``h = ceil(H / 2**k)``, and so for w. Haar
        has three real subbands, and the DTCWT six complex ones.
    lowpass : ndarray
        What the coarsest level leaves: ``(h, w)`` for Haar and ``(2 * h, 2 * w)`` for the DTCWT,
        then channels if any.
    channel_names : tuple of str or None
        The channels' names, if the image came from `io.read_image` with any.
    pixel_size : tuple of float or None
        Its pixel size in metres, down and across, if it came with one.

    Examples
    --------
    >>> import numpy as np
    >>> from hmtseg_sklearn import Pyramid
    >>> pyramid = Pyramid(np.eye(4), "haar", n_levels=2)
    >>> [level.shape for level in pyramid.highpasses]
    [(2, 2, 3), (1, 1, 3)]
    >>> pyramid.highpasses[0][:] = 0
    >>> pyramid.pixels()[0]
    array([0.5, 0.5, 0. , 0. ])
    """

    def __init__(
        self,
        image: np.ndarray,
        wavelet: str = "haar",
        n_levels: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.image = np.asanyarray(image)
        self.channel_names, self.pixel_size = acquisition_of(image)
        if (
            self.image.ndim not in (2, 3)
            or not self.image.size
            or self.image.dtype.kind not in "buif"
        ):
            raise ValueError(
                "A Pyramid needs one real image, (H, W) or (H, W, C); got shape "
                f"{self.image.shape} and dtype {self.image.dtype}."
            )
        if n_levels is not None and not (
            isinstance(n_levels, int | np.integer) and 1 <= n_levels <= MAX_LEVELS
        ):
            raise ValueError(
                f"n_levels must be an integer from 1 to the limit of {MAX_LEVELS}, or None; "
                f"got {n_levels!r}."
            )
        self.wavelet = wavelets.canonical(wavelet)
        self.n_levels = n_levels
        self.n_jobs = n_jobs
        self._coefficients: tuple[list[np.ndarray], np.ndarray] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_by_public_name(self, self.image)

    def __repr__(self) -> str:
        return f"Pyramid(<image {self.image.shape}>, {self.wavelet!r}, n_levels={self.n_levels})"

    @property
    def highpasses(self) -> list[np.ndarray]:
        """Each level's details, finest first: ``(h, w, n_subbands)``, then channels if any."""
        return self._kept()[0]

    @highpasses.setter
    def highpasses(self, levels: Sequence[np.ndarray]) -> None:
        self._coefficients = [np.asarray(level) for level in levels], self.lowpass

    @property
    def lowpass(self) -> np.ndarray:
        """What the coarsest level leaves: a sample for each node, or 2×2 for the DTCWT."""
        return self._kept()[1]

    @lowpass.setter
    def lowpass(self, lowpass: np.ndarray) -> None:
        self._coefficients = self.highpasses, np.asarray(lowpass)

    def pixels(self) -> np.ndarray:
        """The image that the coefficients stand for, which is what estimators read.

        Returns
        -------
        ndarray of shape (H, W) or (H, W, C)
            `image` itself unless the coefficients were edited, and then `reconstruct`'s result.
        """
        if self._coefficients is None:
            return self.image
        # Edits in place leave no trace, and a second transform costs less than keeping a copy.
        kept, (highpasses, lowpass) = [*self.highpasses, self.lowpass], self._analyse()
        fresh = [*highpasses, lowpass]
        if len(kept) == len(fresh) and all(map(np.array_equal, kept, fresh)):
            return self.image
        return self.reconstruct()

    def reconstruct(self) -> np.ndarray:
        """Invert the transform, whether or not the coefficients were edited.

        Returns
        -------
        ndarray of shape (H, W) or (H, W, C)
            Floats in the precision of `lowpass`, with NaN where pixels were missing.

        Raises
        ------
        ValueError
            If an edit changed the number or the shapes of the coefficients' arrays.
        """
        highpasses, lowpass = self._coefficients or self._analyse()
        self._check_shapes(highpasses, lowpass)
        real = np.result_type(lowpass.real, np.float32)
        levels = [level.reshape(*level.shape[:3], -1).transpose(2, 3, 0, 1) for level in highpasses]
        planes = np.moveaxis(np.atleast_3d(lowpass.real.astype(real, copy=False)), 2, 0)
        planes = wavelets.reconstruct(levels, planes, self.wavelet, self.image.shape)
        missing = missing_pixels(np.atleast_3d(self.image))
        if missing is not None:
            planes[:, missing] = np.nan
        return np.ascontiguousarray(np.moveaxis(planes, 0, 2)).reshape(self.image.shape)

    def _check_shapes(self, highpasses: list[np.ndarray], lowpass: np.ndarray) -> None:
        (height, width, *channels), n_subbands = self.image.shape, wavelets.n_subbands(self.wavelet)
        due = [
            (*grid_shape((height, width), level), n_subbands, *channels)
            for level in range(1, (self.n_levels or wavelets.DEFAULT_LEVELS) + 1)
        ]
        n_trees = 1 if self.wavelet == "haar" else 2
        due.append((n_trees * due[-1][0], n_trees * due[-1][1], *channels))
        found = [np.shape(part) for part in [*highpasses, lowpass]]
        if found != due:
            raise ValueError(
                f"The edited highpasses and lowpass have shapes {found}; keep the shapes {due}."
            )

    def _kept(self) -> tuple[list[np.ndarray], np.ndarray]:
        if self._coefficients is None:
            self._coefficients = self._analyse()
        return self._coefficients

    def _analyse(self) -> tuple[list[np.ndarray], np.ndarray]:
        image = np.atleast_3d(self.image)
        planes, missing = np.moveaxis(np.ma.getdata(image), 2, 0), missing_pixels(image)
        if missing is not None:
            planes = planes.astype(np.result_type(planes, np.float32))
            fill_missing(planes, missing, 0.0 if missing.all() else planes[:, ~missing].mean())
        n_levels = self.n_levels or wavelets.DEFAULT_LEVELS
        levels, lowpass = wavelets.decompose(planes, self.wavelet, n_levels, self.n_jobs)
        # Views, so that each subband stays one contiguous plane.
        channels = 0 if self.image.ndim == 2 else slice(None)
        highpasses = [level.transpose(2, 3, 0, 1)[..., channels] for level in levels]
        return highpasses, np.moveaxis(lowpass, 0, 2)[..., channels]
