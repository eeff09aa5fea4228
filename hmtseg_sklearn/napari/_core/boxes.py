"""Boxes: a slice with both ends given for each axis of an image, but for its channels."""

from collections.abc import Iterator, Sequence
from itertools import product

Box = tuple[slice, ...]


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, n) for n in shape)


def corner(box: Box) -> tuple[int, ...]:
    return tuple(part.start for part in box)


def sides(box: Box) -> tuple[int, ...]:
    return tuple(max(part.stop - part.start, 0) for part in box)


def overlap(one: Box, other: Box) -> Box:
    return tuple(
        slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(one, other, strict=True)
    )


def hull(boxes: Sequence[Box]) -> Box:
    return tuple(
        slice(min(part.start for part in parts), max(part.stop for part in parts))
        for parts in zip(*boxes, strict=True)
    )


def contains(outer: Box, inner: Box) -> bool:
    return overlap(outer, inner) == inner


def within(outer: Box, inner: Box) -> Box:
    """``inner``, as an index into an array that holds ``outer``."""
    return tuple(
        slice(b.start - a.start, b.stop - a.start) for a, b in zip(outer, inner, strict=True)
    )


def widened(box: Box, margins: Sequence[int], steps: Sequence[int], shape: Sequence[int]) -> Box:
    """With margins, and then out to multiples of ``steps``, as far as ``shape`` allows."""
    return tuple(
        slice(
            max((a.start - margin) // step * step, 0), min(-((-a.stop - margin) // step) * step, n)
        )
        for a, margin, step, n in zip(box, margins, steps, shape, strict=True)
    )


def centred(box: Box, lengths: Sequence[int], shape: Sequence[int]) -> Box:
    """A box of these lengths inside ``shape``, as nearly about the middle of ``box`` as can be."""
    parts = []
    for part, length, n in zip(box, lengths, shape, strict=True):
        start = max(min((part.start + part.stop - length + 1) // 2, n - length), 0)
        parts.append(slice(start, min(start + length, n)))
    return tuple(parts)


def cells(box: Box, steps: Sequence[int], shape: Sequence[int]) -> Iterator[Box]:
    """The cells that ``box`` touches, in a grid over ``shape``."""
    yield from product(
        *(
            [slice(i, min(i + step, n)) for i in range(a.start // step * step, a.stop, step)]
            for a, step, n in zip(box, steps, shape, strict=True)
        )
    )
