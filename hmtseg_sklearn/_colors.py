"""The colours of classes, shared by the plots and the command line."""

from colorsys import hsv_to_rgb

import numpy as np

Color = tuple[int, int, int]

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_FIRST = ["e69f00", "009e73", "0072b2", "cc79a7", "f0e442", "56b4e9", "d55e00"]
_GOLDEN_TURN = (5**0.5 - 1) / 2


def parse_color(text: str) -> Color:
    """Read ``rrggbb`` or ``#rrggbb``."""
    red, green, blue = bytes.fromhex(text.removeprefix("#"))
    return red, green, blue


def in_8_bits(color: Color) -> Color:
    """A colour from a 16-bit mask as it is shown; any other as it is."""
    red, green, blue = (value >> 8 for value in color) if max(color) > 255 else color
    return red, green, blue


def hex_color(color: Color) -> str:
    return f"#{bytes(in_8_bits(color)).hex()}"


def class_colors(n_classes: int) -> list[Color]:
    """Distinct colours, none of them grey."""
    colors = [parse_color(text) for text in _FIRST]
    for index in range(n_classes - len(colors)):
        hue = (0.76 + index * _GOLDEN_TURN) % 1
        rgb = hsv_to_rgb(hue, (0.75, 0.4, 0.95)[index % 3], (0.65, 0.95)[index % 2])
        colors.append((round(255 * rgb[0]), round(255 * rgb[1]), round(255 * rgb[2])))
    return colors[:n_classes]


def backdrop(image: np.ndarray) -> np.ndarray:
    """An image as ``(H, W, 3)`` floats in [0, 1], stretched for the eye; black where missing.

    Three or four channels are shown as RGB, and any other number by their mean.
    """
    pixels = np.atleast_3d(np.ma.filled(np.ma.asarray(image).astype(np.float32), np.nan))
    shown = pixels[:, :, :3] if pixels.shape[2] in (3, 4) else pixels.mean(axis=2, keepdims=True)
    step = max(max(shown.shape) // 1024, 1)
    sample = shown[::step, ::step][np.isfinite(shown[::step, ::step])]
    low, high = np.percentile(sample, [0.5, 99.5]) if sample.size else (0, 1)
    scaled = (shown - np.float32(low)) / np.float32(high - low) if high > low else shown * 0 + 0.5
    return np.broadcast_to(np.nan_to_num(scaled).clip(0, 1), (*shown.shape[:2], 3))


def ink(strength: np.ndarray) -> np.ndarray:
    """How dark to draw contours, from 0 to 1: a photograph's main outlines come out black."""
    return np.clip(1.5 * np.nan_to_num(strength), 0, 1)
