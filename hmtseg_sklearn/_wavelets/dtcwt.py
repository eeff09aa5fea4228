"""Kingsbury's dual-tree complex wavelet transform, one level at a time (Romberg et al., eq. 1).

Planes are ``(n_channels, H, W)``, with the samples of the two trees interleaved along each axis
and mirrored at the borders. The filters come from the ``dtcwt`` package, whose conventions for
signs, subband order and borders are kept.
"""

from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._compute.jit import kernel
from .._grid.tiles import round_up, split
from .stages import Job

# The package's two "_bp" banks are left out, since no inverse restores an image from them.
BIORTS = ("near_sym_a", "near_sym_b", "antonini", "legall")
QSHIFTS = ("qshift_a", "qshift_b", "qshift_c", "qshift_d", "qshift_06", "qshift_32")
SUBBANDS = ("15", "45", "75", "105", "135", "165")  # degrees anticlockwise of the edges they see

_SHORT, _LONG = 5, 7  # taps applied in one pass over a row; the default banks waste none
_NODES_PER_JOB = 1 << 15


class Bank(NamedTuple):
    """Filters in polyphase form, in pairs that read the same samples and so share their loads.

    Filter ``f`` of pair ``p`` gives ``out[i] = sum(taps[p, f] * x[step * i + offsets[p]])``, which
    is output phase ``phases[p, f]`` of its band. In analysis, pair ``p`` is a tree's lowpass and
    highpass. In synthesis, it is two phases of one band, and the lowpass's pairs come first.
    """

    taps: np.ndarray
    offsets: np.ndarray
    phases: np.ndarray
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
    bands = [_phases(filters, ("g" if inverse else "h") + band, inverse) for band in "01"]
    if inverse:
        half = len(bands[0]) // 2
        pairs = [[(band, p), (band, p + half)] for band in range(2) for p in range(half)]
    else:
        crossed = int(name in QSHIFTS and (bands[0][0][1][0] - bands[1][0][1][0]) % 2)
        pairs = [[(0, p), (1, p ^ crossed)] for p in range(2)]
    read = [np.union1d(*(bands[band][phase][1] for band, phase in pair)) for pair in pairs]
    length = min(round_up(max(map(len, read)), group) for group in (_SHORT, _LONG))
    taps, offsets = np.zeros((len(pairs), 2, length), dtype), np.zeros((len(pairs), length), int)
    for p, pair in enumerate(pairs):
        offsets[p, : len(read[p])] = read[p]
        for f, (band, phase) in enumerate(pair):
            weights, places = bands[band][phase]
            taps[p, f, read[p].searchsorted(places)] = weights
    phases = np.array([[phase for _, phase in pair] for pair in pairs])
    return Bank(taps, offsets, phases, 4 if name in QSHIFTS and not inverse else 2)


@kernel(inline=True)
def _mirror(index: int, length: int) -> int:
    while index < 0 or index >= length:
        index = -1 - index if index < 0 else 2 * length - 1 - index
    return index


@kernel("contract", inline=True)
def _pass(
    first: np.ndarray,
    second: np.ndarray,
    source: np.ndarray,
    starts: tuple[int, ...],
    first_taps: tuple[float, ...],
    second_taps: tuple[float, ...],
    add: bool,
) -> None:
    """Tuples let the taps unroll into registers, and unsigned indices let the loop vectorise."""
    zero = first.dtype.type(0)
    for j in range(np.uint64(len(first))):
        one, other = (first[j], second[j]) if add else (zero, zero)
        for k in range(len(starts)):
            value = source[starts[k] + j]
            one, other = one + first_taps[k] * value, other + second_taps[k] * value
        first[j], second[j] = one, other


@kernel(inline=True)
def _short(x: np.ndarray) -> tuple[Any, ...]:
    return x[0], x[1], x[2], x[3], x[4]


@kernel(inline=True)
def _long(x: np.ndarray) -> tuple[Any, ...]:
    return x[0], x[1], x[2], x[3], x[4], x[5], x[6]


@kernel("contract")
def _filter(
    first: np.ndarray,
    second: np.ndarray,
    source: np.ndarray,
    starts: np.ndarray,
    taps: np.ndarray,
    add: bool,
) -> None:
    """Put, or add, each of two filters' sums of ``taps[f, k] * source[starts[k]:]``."""
    long = len(starts) % _LONG == 0
    for k in range(0, len(starts), _LONG if long else _SHORT):
        at, a, b, adds = starts[k:], taps[0, k:], taps[1, k:], add or k > 0
        if long:
            _pass(first, second, source, _long(at), _long(a), _long(b), adds)
        else:
            _pass(first, second, source, _short(at), _short(a), _short(b), adds)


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


@kernel(inline=True)
def _subbands(a: float, b: float, c: float, d: float, gain: float) -> tuple[float, ...]:
    """Mirror-image subbands are the difference and the sum of the same four trees."""
    a, b, c, d = gain * a, gain * b, gain * c, gain * d
    return a - d, b + c, a + d, b - c


@kernel()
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
    taps, offsets, phases, step = bank
    n_channels, height, width = planes.shape
    count, root_half = width // step, planes.dtype.type(np.sqrt(0.5))
    margin, dealt = (hands.shape[1] - count) // 2, hands.reshape(-1)
    lines, starts = np.empty((2, width), planes.dtype), np.empty(taps.shape[2], np.uint64)
    quads = np.empty((2, 2, 4, count), planes.dtype)  # filter down, filter across, tree
    for channel in range(n_channels):
        plane = planes[channel].reshape(-1)
        for row in range(start, stop):
            n_filters = 2 if row < details.shape[3] else 1
            for i in range(2):
                _row_starts(starts, offsets[i], step * row, height, width)
                _filter(lines[0], lines[1], plane, starts, taps[i], False)
                for down in range(n_filters):
                    _deal(lines[down], hands, margin)
                    for j in range(2):
                        low = quads[down, 0, 2 * phases[i, down] + phases[j, 0]]
                        high = quads[down, 1, 2 * phases[i, down] + phases[j, 1]]
                        _filter(low, high, dealt, runs[j], taps[j], False)
            for i in range(2):
                out, even, odd = (
                    lowpass[channel, 2 * row + i],
                    quads[0, 0, 2 * i],
                    quads[0, 0, 2 * i + 1],
                )
                for j in range(count):
                    out[2 * j], out[2 * j + 1] = even[j], odd[j]
            for pair in range(3 * (n_filters - 1)):
                quad = quads[int(pair < 2), int(pair > 0)]
                a, b, c, d = quad[0], quad[1], quad[2], quad[3]
                one, other = details[pair, 0, channel, row], details[5 - pair, 0, channel, row]
                if details.shape[1] == 2:
                    one_imaginary = details[pair, 1, channel, row]
                    other_imaginary = details[5 - pair, 1, channel, row]
                    for j in range(len(one)):
                        parts = _subbands(a[j], b[j], c[j], d[j], root_half)
                        one[j], one_imaginary[j], other[j], other_imaginary[j] = parts
                else:
                    for j in range(len(one) // 2):
                        parts = _subbands(a[j], b[j], c[j], d[j], root_half)
                        one[2 * j], one[2 * j + 1], other[2 * j], other[2 * j + 1] = parts


@kernel()
def _synthesise(
    quads: np.ndarray, bank: Bank, runs: np.ndarray, hands: np.ndarray, plane: np.ndarray
) -> None:
    taps, offsets, phases, step = bank
    height, width = quads.shape[2:]
    n_phases, half, count = len(taps), len(taps) // 2, width // step
    margin, dealt = (hands.shape[1] - count) // 2, hands.reshape(-1)
    lines, starts = np.empty((2, width), plane.dtype), np.empty(taps.shape[2], np.uint64)
    parts = np.empty((2, n_phases, count), plane.dtype)  # two rows, each in its phases
    for pair in range(len(plane) // 2):
        block, i = divmod(pair, half)
        for across in range(2):
            for down in range(2):
                p, source = down * half + i, quads[down, across].reshape(-1)
                _row_starts(starts, offsets[p], block * step, height, width)
                _filter(lines[0], lines[1], source, starts, taps[p], down > 0)
            for f in range(2):
                _deal(lines[f], hands, margin)
                for p in range(across * half, (across + 1) * half):
                    first, second = parts[f, phases[p, 0]], parts[f, phases[p, 1]]
                    _filter(first, second, dealt, runs[p], taps[p], across > 0)
        for f in range(2):
            row = plane[block * n_phases + phases[i, f]]
            for j in range(n_phases):
                for column in range(count):
                    row[n_phases * column + j] = parts[f, j, column]


def _hands(bank: Bank, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each tap's run starts in a dealt line, and room for that line."""
    margin = int(np.abs(bank.offsets).max()) // bank.step + 1
    hands = np.empty((bank.step, width // bank.step + 2 * margin), bank.taps.dtype)
    shift, hand = np.divmod(bank.offsets, bank.step)
    return (hand * hands.shape[1] + margin + shift).astype(np.uint64), hands


def analysis(planes: np.ndarray, name: str, details: np.ndarray) -> tuple[list[Job], np.ndarray]:
    """Jobs that filter with the named bank and fill ``details``, and the lowpass that they fill.

    The planes are contiguous and writable, and are not read until the jobs run.
    Their sides are multiples of 2 for a first-level bank, and of 4 for a Q-shift bank.
    ``details`` is complex ``(6, n_channels, h, w)`` or real ``(6, 2, n_channels, h, w)``. It takes
    the top left nodes, and nodes beyond it cost no highpass filtering.
    """
    bank = load_bank(name, planes.dtype)
    n_channels, height, width = planes.shape
    n_rows, n_columns = height // bank.step, width // bank.step
    lowpass = np.empty((n_channels, 2 * n_rows, 2 * n_columns), planes.dtype)
    parts = details.view(planes.dtype)[:, None] if details.dtype.kind == "c" else details

    def analyse_rows(rows: slice) -> None:
        _analyse_rows(planes, bank, *_hands(bank, width), parts, lowpass, rows.start, rows.stop)

    strips = split(n_rows, -(-_NODES_PER_JOB // n_columns), 1)
    return [partial(analyse_rows, rows) for rows in strips], lowpass


def synthesise(details: np.ndarray, lowpass: np.ndarray, name: str) -> np.ndarray:
    """Invert `analysis`, from complex details."""
    bank = load_bank(name, lowpass.dtype, inverse=True)
    n_channels, height, width = lowpass.shape
    gain = len(bank.taps) // bank.step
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
