"""Label maps as codes: 0 to ``n_classes - 1``, and -1 where there is no label."""

import numpy as np

from .._compute.jit import kernel

CODE_DTYPE = np.int16
UNLABELLED = -1


def confusion(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Pixel counts ``[true, predicted]``, over the pixels that have a code in both maps."""
    pairs = (truth.astype(np.int32) + 1) * (n_classes + 1) + (predicted + 1)
    counts = np.bincount(pairs.ravel(), minlength=(n_classes + 1) ** 2)
    return counts.reshape(n_classes + 1, n_classes + 1)[1:, 1:]


def spatial_folds(
    shape: tuple[int, ...], block: int, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Deal square blocks of an image to folds, evenly and at random: an ``(H, W)`` map."""
    rows, columns = np.arange(shape[0]) // block, np.arange(shape[1]) // block
    grid = (rows[-1] + 1, columns[-1] + 1)
    folds = (rng.permutation(grid[0] * grid[1]) % n_folds).astype(CODE_DTYPE).reshape(grid)
    return folds[rows][:, columns]


def upsample(blocks: np.ndarray, shape: tuple[int, ...], factor: int = 2) -> np.ndarray:
    """Repeat each entry of the last two axes ``factor`` times each way, and crop to ``shape``."""
    if factor == 1:
        return blocks[..., : shape[0], : shape[1]]
    columns = np.empty((*blocks.shape[:-1], shape[1]), blocks.dtype)
    for offset in range(min(factor, shape[1])):
        part = columns[..., offset::factor]
        part[...] = blocks[..., : part.shape[-1]]
    return columns.take(np.arange(shape[0]) // factor, axis=-2)


@kernel()
def _sum_blocks(rows: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        a, b, line = rows[2 * row], rows[2 * row + 1], out[row]
        for x in range(len(line)):
            line[x] = (a[2 * x] + b[2 * x]) + (a[2 * x + 1] + b[2 * x + 1])


def sum_children(nodes: np.ndarray, add: np.ufunc = np.add) -> np.ndarray:
    """Sum the last two axes over 2×2 blocks, of which the last may be partial."""
    *others, height, width = nodes.shape
    plain = (
        nodes.dtype == np.float32
        and nodes.flags.carray
        and nodes.size
        and type(nodes) is np.ndarray
    )
    if plain and add is np.add and height % 2 == width % 2 == 0:  # NumPy is slow on a step of 2
        out = np.empty((*others, height // 2, width // 2), np.float32)
        _sum_blocks(nodes.reshape(-1, width), out.reshape(-1, width // 2))
        return out

    def halve(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        out = np.empty(first.shape, first.dtype)
        n_rows, n_columns = second.shape[-2:]
        paired = np.s_[..., :n_rows, :n_columns]
        add(first[paired], second, out=out[paired])
        out[..., n_rows:, :], out[..., n_columns:] = first[..., n_rows:, :], first[..., n_columns:]
        return out

    rows = halve(nodes[..., 0::2, :], nodes[..., 1::2, :])
    return halve(rows[..., 0::2], rows[..., 1::2])


def neighbour_counts(labels: np.ndarray, n_classes: int) -> np.ndarray:
    """How often each class occurs in each 3×3 neighbourhood: ``(n_classes, h, w)``."""
    members = np.pad(labels == np.arange(n_classes)[:, None, None], [(0, 0), (1, 1), (1, 1)])
    members = members.view(np.uint8)
    rows = members[:, :-2] + members[:, 1:-1] + members[:, 2:]
    return rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]


def class_counts(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """How many pixels each class has."""
    if not any(codes.strides):  # one label for the whole image
        return codes.size * (np.arange(n_classes) == codes.flat[0])
    # Runs of equal labels are far fewer than pixels.
    flat = codes.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    lengths = np.diff(starts, append=len(flat))
    return np.bincount(flat[starts] + 1, lengths, n_classes + 1)[1:].astype(int)


def with_known(labels: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    """A map of bytes, with the ``known`` codes laid over it."""
    return (
        labels if known is None else np.where(known == UNLABELLED, labels, known).astype(np.uint8)
    )
