"""Kingsbury's dual-tree complex wavelet transform, one level at a time (Romberg et al., eq. 1).

Planes are ``(n_channels, H, W)``, with the samples of the two trees interleaved along each axis
and mirrored at the borders. The filters come from the ``dtcwt`` package, whose conventions for
signs, subband order and borders are kept.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel
from .._compute.threads import thread_map
from .._grid.tiles import round_up, split

# The package's two "_bp" banks are left out, since no inverse restores an image from them.
BIORTS = ("near_sym_a", "near_sym_b", "antonini", "legall")
QSHIFTS = ("qshift_a", "qshift_b", "qshift_c", "qshift_d", "qshift_06", "qshift_32")
SUBBANDS = ("15", "45", "75", "105", "135", "165")  # degrees anticlockwise of the edges they see

_GROUP = 5  # taps applied in one pass over a row
_NODES_PER_JOB = 1 << 15


class Bank(NamedTuple):
    """A lowpass and a highpass filter in polyphase form.

    Filter ``f`` gives ``out[n_phases * i + p] = sum(taps[f, p] * x[step * i + offsets[f, p]])``.
    Only the first ``lengths[f]`` taps count.
    """

    taps: np.ndarray
    offsets: np.ndarray
    lengths: np.ndarray
    step: int


def _read_filters(name: str) -> dict[str, np.ndarray]:
    # Importing the package would look for TensorFlow, and warn on recent Pythons.
    spec = find_spec("dtcwt")
    if spec is None or spec.origin is None:
        raise ImportError("The complex wavelets need the filters of the dtcwt package; install it.")
    with np.load(Path(spec.origin).parent / "data" / f"{name}.npz") as filters:
        return {key: filters[key].ravel() for key in filters if key[0] in "gh"}


def _phases(
    filters: dict[str, np.ndarray], key: str, inverse: bool
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The taps of one filter, and the input offsets they meet, for each output phase."""
    if key + "o" in filters:  # the first level is not decimated: its trees are one sample apart
        taps = filters[key + "o"]
        return [(taps, phase + len(taps) // 2 - np.arange(len(taps))) for phase in range(2)]
    trees = [filters[key + "b"], filters[key + "a"]]
    length, swapped = len(trees[0]), int(trees[0] @ trees[1] < 0)
    lags = np.arange(length)
    if not inverse:
        return [(trees[tree], length + tree - 2 * lags) for tree in (swapped, 1 - swapped)]
    phases = []
    for phase in range(4):
        tree, delays = phase % 2, length // 2 - 1 + phase // 2 - lags
        kept = delays % 2 == 0  # the other taps meet the zeros of upsampling
        phases.append((trees[tree][kept], delays[kept] + (tree ^ swapped)))
    return phases


@cache
def load_bank(name: str, dtype: np.dtype, inverse: bool = False) -> Bank:
    """The analysis or synthesis filters of one of `BIORTS` or `QSHIFTS`."""
    filters = _read_filters(name)
    pair = [_phases(filters, ("g" if inverse else "h") + band, inverse) for band in "01"]
    lengths = np.array([round_up(len(phases[0][0]), _GROUP) for phases in pair])
    taps = np.zeros((2, len(pair[0]), lengths.max()), dtype)
    offsets = np.zeros(taps.shape, np.int64)
    for band, phases in enumerate(pair):
        for phase, (weights, places) in enumerate(phases):
            taps[band, phase, : len(weights)] = weights
            offsets[band, phase, : len(places)] = places
    return Bank(taps, offsets, lengths, 4 if name in QSHIFTS and not inverse else 2)


@kernel(inline=True)
def _mirror(index: int, length: int) -> int:
    while index < 0 or index >= length:
        index = -1 - index if index < 0 else 2 * length - 1 - index
    return index


@kernel("contract", inline=True)
def _filter(
    out: np.ndarray,
    source: np.ndarray,
    starts: np.ndarray,
    taps: np.ndarray,
    length: int,
    add: bool,
) -> None:
    """Put, or add, the sum of ``taps[k] * source[starts[k]:]``. Unsigned indices vectorise."""
    for k in range(0, length, _GROUP):
        a, b, c, d, e = taps[k], taps[k + 1], taps[k + 2], taps[k + 3], taps[k + 4]
        p, q, r, s, t = starts[k], starts[k + 1], starts[k + 2], starts[k + 3], starts[k + 4]
        for j in range(np.uint64(len(out))):
            before = out[j] if add or k else out.dtype.type(0)
            partial = before + a * source[p + j] + b * source[q + j] + c * source[r + j]
            out[j] = partial + d * source[s + j] + e * source[t + j]


@kernel(inline=True)
def _row_starts(starts: np.ndarray, offsets: np.ndarray, row: int, height: int, width: int) -> None:
    for k in range(len(offsets)):
        starts[k] = _mirror(row + offsets[k], height) * width


@kernel(inline=True)
def _deal(line: np.ndarray, hands: np.ndarray, margin: int) -> None:
    """Deal a mirrored line out to 2 or 4 rows, so that each tap then reads a contiguous run."""
    step, count = len(hands), len(line) // len(hands)
    for hand in range(step):
        for j in range(margin):
            hands[hand, j] = line[_mirror(step * (j - margin) + hand, len(line))]
            hands[hand, margin + count + j] = line[_mirror(step * (count + j) + hand, len(line))]
    a, b = hands[0, margin:], hands[1, margin:]
    if step == 2:  # strides must be constants to vectorise
        for j in range(count):
            a[j], b[j] = line[2 * j], line[2 * j + 1]
    else:
        c, d = hands[2, margin:], hands[3, margin:]
        for j in range(count):
            a[j], b[j], c[j], d[j] = line[4 * j], line[4 * j + 1], line[4 * j + 2], line[4 * j + 3]


@kernel(allocates=True)
def _analyse_rows(
    planes: np.ndarray,
    bank: Bank,
    runs: np.ndarray,
    hands: np.ndarray,
    details: np.ndarray,
    lowpass: np.ndarray,
    start: int,
    stop: int,
) -> None:
    taps, offsets, lengths, step = bank
    n_channels, height, width = planes.shape
    count, root_half = width // step, planes.dtype.type(np.sqrt(0.5))
    margin, dealt = (hands.shape[1] - count) // 2, hands.reshape(-1)
    line, starts = np.empty(width, planes.dtype), np.empty(taps.shape[2], np.uint64)
    quads = np.empty((2, 2, 4, count), planes.dtype)  # filter down, filter across, tree
    for channel in range(n_channels):
        plane = planes[channel].reshape(-1)
        for row in range(start, stop):
            n_filters = 2 if row < details.shape[3] else 1
            for down in range(n_filters):
                for i in range(2):
                    _row_starts(starts, offsets[down, i], step * row, height, width)
                    _filter(line, plane, starts, taps[down, i], lengths[down], False)
                    _deal(line, hands, margin)
                    for across in range(n_filters):
                        for j in range(2):
                            out = quads[down, across, 2 * i + j]
                            _filter(
                                out, dealt, runs[across, j], taps[across, j], lengths[across], False
                            )
            for i in range(2):
                out, even, odd = (
                    lowpass[channel, 2 * row + i],
                    quads[0, 0, 2 * i],
                    quads[0, 0, 2 * i + 1],
                )
                for j in range(count):
                    out[2 * j], out[2 * j + 1] = even[j], odd[j]
            for subband in range(6 * (n_filters - 1)):
                # Mirror-image subbands are the sum and the difference of the same four trees.
                pair = min(subband, 5 - subband)
                quad = quads[int(pair < 2), int(pair > 0)]
                sign = root_half if subband > 2 else -root_half
                a, b, c, d = quad[0], quad[1], quad[2], quad[3]
                real, imaginary = (
                    details[subband, 0, channel, row],
                    details[subband, -1, channel, row],
                )
                if details.shape[1] == 2:
                    for j in range(len(real)):
                        real[j] = root_half * a[j] + sign * d[j]
                        imaginary[j] = root_half * b[j] - sign * c[j]
                else:
                    for j in range(len(real) // 2):
                        real[2 * j] = root_half * a[j] + sign * d[j]
                        real[2 * j + 1] = root_half * b[j] - sign * c[j]


@kernel(allocates=True)
def _synthesise(
    quads: np.ndarray, bank: Bank, runs: np.ndarray, hands: np.ndarray, plane: np.ndarray
) -> None:
    taps, offsets, lengths, step = bank
    height, width = quads.shape[2:]
    n_phases, count = taps.shape[1], width // step
    margin, dealt = (hands.shape[1] - count) // 2, hands.reshape(-1)
    line, starts = np.empty(width, plane.dtype), np.empty(taps.shape[2], np.uint64)
    phases = np.empty((n_phases, count), plane.dtype)
    for row in range(len(plane)):
        i = row % n_phases
        for across in range(2):
            for down in range(2):
                _row_starts(starts, offsets[down, i], row // n_phases * step, height, width)
                source = quads[down, across].reshape(-1)
                _filter(line, source, starts, taps[down, i], lengths[down], down > 0)
            _deal(line, hands, margin)
            for j in range(n_phases):
                _filter(
                    phases[j], dealt, runs[across, j], taps[across, j], lengths[across], across > 0
                )
        for j in range(n_phases):
            for column in range(count):
                plane[row, n_phases * column + j] = phases[j, column]


def _hands(bank: Bank, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each tap's run starts in a dealt line, and room for that line."""
    margin = int(np.abs(bank.offsets).max()) // bank.step + 1
    hands = np.empty((bank.step, width // bank.step + 2 * margin), bank.taps.dtype)
    shift, hand = np.divmod(bank.offsets, bank.step)
    return (hand * hands.shape[1] + margin + shift).astype(np.uint64), hands


def analyse(
    planes: np.ndarray, name: str, details: np.ndarray, n_jobs: int | None = None
) -> np.ndarray:
    """Filter with the named bank, fill ``details`` and return the lowpass planes.

    The planes' sides are multiples of 2 for a first-level bank, and of 4 for a Q-shift bank.
    ``details`` is complex ``(6, n_channels, h, w)`` or real ``(6, 2, n_channels, h, w)``. It takes
    the top left nodes, and nodes beyond it cost no highpass filtering.
    """
    bank = load_bank(name, planes.dtype)
    planes = np.require(planes, requirements=["C", "W"])
    n_channels, height, width = planes.shape
    n_rows, n_columns = height // bank.step, width // bank.step
    lowpass = np.empty((n_channels, 2 * n_rows, 2 * n_columns), planes.dtype)
    parts = details.view(planes.dtype)[:, None] if details.dtype.kind == "c" else details

    def analyse_rows(rows: slice) -> None:
        _analyse_rows(planes, bank, *_hands(bank, width), parts, lowpass, rows.start, rows.stop)

    thread_map(analyse_rows, split(n_rows, -(-_NODES_PER_JOB // n_columns), 1), n_jobs)
    return lowpass


def synthesise(details: np.ndarray, lowpass: np.ndarray, name: str) -> np.ndarray:
    """Invert `analyse`, from complex details."""
    bank = load_bank(name, lowpass.dtype, inverse=True)
    n_channels, height, width = lowpass.shape
    gain = bank.taps.shape[1] // bank.step
    planes = np.empty((n_channels, gain * height, gain * width), lowpass.dtype)
    quads = np.empty((2, 2, height, width), lowpass.dtype)
    # Seen as complex, a row holds two trees side by side.
    trees, root_half = quads.view(np.result_type(quads, 1j)), 0.5**0.5
    for channel, plane in enumerate(planes):
        quads[0, 0] = lowpass[channel]
        for pair, quad in enumerate([trees[1, 0], trees[1, 1], trees[0, 1]]):
            first, second = details[pair, channel], details[5 - pair, channel]
            quad[0::2] = root_half * (first + second)
            quad[1::2] = -1j * root_half * (first - second)
        _synthesise(quads, bank, *_hands(bank, width), plane)
    return planes
