"""Strokes on scikit-image's section of colon."""

import numpy as np
from PIL import Image, ImageDraw

# Model-labelled, as lines through (x, y) points.
STROKES = {
    "gland": [
        [(30, 60), (110, 170), (220, 220)],
        [(400, 40), (420, 160), (370, 250)],
        [(90, 320), (120, 400)],
    ],
    "lumen": [
        [(15, 310), (25, 380), (12, 470)],
        [(325, 105), (355, 160)],
        [(450, 410), (450, 450)],
    ],
    "stroma": [
        [(130, 270), (200, 330), (200, 450)],
        [(240, 290), (330, 290)],
        [(480, 40), (485, 250), (410, 350)],
    ],
}


def draw_strokes(shape: tuple[int, ...]) -> np.ndarray:
    canvas = Image.new("L", shape[1::-1])
    for number, lines in enumerate(STROKES.values(), 1):
        for line in lines:
            ImageDraw.Draw(canvas).line(line, number, width=5)
    return np.asarray(canvas).astype(int) - 1
