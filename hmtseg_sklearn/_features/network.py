"""Finding a pretrained network, loading it once, and running it on one window."""

import hashlib
import inspect
import os
from functools import lru_cache
from math import isqrt
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

_FILES = ["config.json", "preprocessor_config.json", "*.safetensors", "*.safetensors.index.json"]
# The colours of ImageNet, for a folder that holds a network without its preprocessor.
_USUAL_MEAN, _USUAL_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PROBE_SIDE = 224  # a multiple of the usual strides: 8, 14, 16 and 32

# PyTorch spreads one window over all cores, so callers on other threads wait for their turn.
_lock = Lock()


def _libraries() -> tuple[Any, Any, Any]:
    try:
        import huggingface_hub
        import torch
        import transformers
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'PretrainedFeatures needs the "deep" extra: pip install "hmtseg-sklearn[deep]". '
            f"({error})",
            name=error.name,
        ) from error
    return torch, transformers, huggingface_hub


class Network:
    """A frozen network from a folder, which turns RGB windows into grids of features."""

    def __init__(self, folder: Path, revision: str | None) -> None:
        torch, transformers, _ = _libraries()
        weights = sorted(folder.glob("*.safetensors"))
        if not (weights and (folder / "config.json").exists()):
            raise ValueError(
                f"{folder} needs a config.json and weights in .safetensors files, as "
                "save_pretrained writes them. Pickled weights can run code, so are not read."
            )
        self.revision, self.checksum = revision, _checksum(weights)
        self.module = transformers.AutoModel.from_pretrained(
            folder,
            trust_remote_code=False,
            use_safetensors=True,
            attn_implementation="eager",  # a config could otherwise name a kernel on the hub
            dtype=torch.float32,
        ).eval()
        accepted = inspect.signature(self.module.forward).parameters
        if self.module.main_input_name != "pixel_values":
            raise ValueError(
                f"model must be a network for images, not {type(self.module).__name__}."
            )
        # Without this, some transformers take only the size that they were trained on.
        self.options = dict.fromkeys(accepted.keys() & {"interpolate_pos_encoding"}, True)

        settings = {}
        if (folder / "preprocessor_config.json").exists():
            settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(folder)
        self.mean = np.float32(settings.get("image_mean", _USUAL_MEAN))
        self.std = np.float32(settings.get("image_std", _USUAL_STD))

        probe = self._last_layer(np.zeros((_PROBE_SIDE, _PROBE_SIDE, 3), np.float32))
        self.stride = _PROBE_SIDE // (probe.shape[1] if probe.ndim == 3 else isqrt(len(probe)))
        self.n_features = probe.shape[-1]
        # Padded convolutions, such as a ResNet's, centre each cell on its top left pixel.
        first = next((x for x in self.module.modules() if isinstance(x, torch.nn.Conv2d)), None)
        is_padded = first is not None and first.padding == (first.kernel_size[0] // 2,) * 2
        self.shift = self.stride // 2 if is_padded else 0
        self._check_grid(n_extra=probe[..., 0].size - (_PROBE_SIDE // self.stride) ** 2)

    def _check_grid(self, n_extra: int) -> None:
        """A detector's tokens are objects, and a masked autoencoder's are a random few."""
        height, width = 4, 6
        rgb = np.random.default_rng(0).random((height * self.stride, width * self.stride, 3), "f4")
        first, second = self._last_layer(rgb), self._last_layer(rgb)
        if first[..., 0].size != height * width + n_extra or not np.allclose(
            first, second, atol=1e-3
        ):
            raise ValueError(
                f"The last layer of a {type(self.module).__name__} is not a grid over the image. "
                "Choose a model such as DINOv2, a ViT, a ConvNeXt or a ResNet."
            )

    def _last_layer(self, rgb: np.ndarray) -> np.ndarray:
        """``(h, w, n_features)`` of a convolutional network, or a transformer's tokens."""
        torch, _, _ = _libraries()
        batch = np.ascontiguousarray(((rgb - self.mean) / self.std).transpose(2, 0, 1)[None])
        with torch.inference_mode():
            outputs = self.module(pixel_values=torch.from_numpy(batch), **self.options)
        layer = outputs.last_hidden_state[0].numpy()
        return layer.transpose(1, 2, 0) if layer.ndim == 3 else layer

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """``(h, w, n_features)``, of ``(h * stride, w * stride, 3)`` colours from 0 to 1."""
        height, width = rgb.shape[0] // self.stride, rgb.shape[1] // self.stride
        rgb = np.pad(rgb[self.shift :, self.shift :], [(0, self.shift)] * 2 + [(0, 0)], "symmetric")
        with _lock:
            layer = self._last_layer(rgb)
        # Tokens that stand for no patch come first.
        return layer.reshape(-1, self.n_features)[-height * width :].reshape(height, width, -1)


def _checksum(files: list[Path]) -> str:
    total = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def load_network(model: str | os.PathLike[str], revision: str | None) -> Network:
    """The network in a folder, or on the hub, which all its users in this process share."""
    with _lock:
        if Path(model).is_dir():
            folder = Path(model).resolve()
            # A folder that is written again holds another network.
            stamps = tuple(path.stat().st_mtime_ns for path in sorted(folder.glob("*.safetensors")))
            return _loaded(folder, None, stamps)
        folder = _downloaded(os.fspath(model), revision)
        return _loaded(folder, folder.name, ())


@lru_cache(maxsize=4)
def _loaded(folder: Path, revision: str | None, stamps: tuple[int, ...]) -> Network:
    return Network(folder, revision)


@lru_cache
def _downloaded(name: str, revision: str | None) -> Path:
    """The folder in the hub's cache, which is named for the revision's commit."""
    _, _, hub = _libraries()
    try:
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=_FILES))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"model={name!r} is no folder, and could not be had from the Hugging Face hub: {error}"
        ) from error
