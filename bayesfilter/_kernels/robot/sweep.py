"""Kernels that score cells against a scan, using a byte image of the likelihood field.

At one heading a beam ends a constant offset from the robot's cell, so a cell's score is a sum of
bytes at fixed offsets, and a row's scores are a sum of shifted rows.
"""

import math
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesfilter._kernels.compiling import helper, kernel, variable
from bayesfilter._kernels.primitives import local_zeros, max, whole
from bayesfilter._kernels.robot.cells import Keys, pack, unpack
from bayesfilter.protocols import Array, Pose

Bytes = NDArray[np.uint8]
Whole = NDArray[np.int64]

# A byte is 0 for a miss and TOP for a hit, so that four of them add up without overflow.
TOP = 63
# Rows are scored in multiples of this many cells, which leaves no scalar remainder.
LANES = 32
# Cells this far off the map can still be scored.
MARGIN = 20
# Two peaks are at least one bin apart. A bin is this many cells wide, and this many radians.
BIN_CELLS, BIN_ANGLE = 2, 0.13


@helper(fastmath=False)
def aim(
    offsets: Whole,
    shape: tuple[int, int, int],
    pad: int,
    beams: Array,
    bands: Whole,
    angle: float,
    offset: Pose,
) -> None:
    """Where each beam, given in cells, ends in the flat image from cell (0, 0) at one heading.

    Beams that are too long, and the entries that round their number up to four, read blank bytes.
    """
    cos, sin, reach = math.cos(angle), math.sin(angle), pad - MARGIN
    for b in range(len(offsets)):
        row = column = -reach
        band = 0
        if b < len(beams):
            column = math.floor(cos * beams[b, 0] - sin * beams[b, 1] + offset[0] + 0.5)
            row = math.floor(sin * beams[b, 0] + cos * beams[b, 1] + offset[1] + 0.5)
            band = bands[b]
        if max(abs(row), abs(column)) >= reach:
            band, row, column = shape[0] - 1, 0, 0
        offsets[b] = (band * shape[1] + pad + row) * shape[2] + pad + column


@kernel()
def gather(
    image: Bytes, pad: int, keys: Keys, beams: Array, bands: Whole, headings: int, offset: Pose
) -> Array:
    """The scores of some cells."""
    flat, (layers, height, width) = image.reshape(-1), image.shape
    offsets, aimed = np.empty((headings, len(beams)), np.int64), np.zeros(headings, np.bool_)
    scores = np.zeros(len(keys))
    for i in range(len(keys)):
        heading, row, column = unpack(keys[i])
        if not aimed[heading]:
            angle = (heading + offset[2]) * math.tau / headings
            aim(offsets[heading], (layers, height, width), pad, beams, bands, angle, offset)
            aimed[heading] = True
        beyond = max(-row, -column, row - (height - 2 * pad), column - (width - 2 * pad))
        if beyond < MARGIN:
            base, total = row * width + column, 0
            for b in range(len(beams)):
                total += flat[np.uint64(base + offsets[np.uint64(heading), b])]
            scores[i] = total
    return scores


@helper(fastmath=False)
def score_row(scores: NDArray[np.uint16], flat: Bytes, base: int, offsets: Whole, n: int) -> int:
    """Score the n cells from `base` on, and return the best score."""
    cells = np.uint64(n)
    for i in range(cells):
        scores[i] = 0
    for b in range(0, len(offsets), 4):
        p, q = np.uint64(base + offsets[b]), np.uint64(base + offsets[b + 1])
        r, s = np.uint64(base + offsets[b + 2]), np.uint64(base + offsets[b + 3])
        for i in range(cells):
            scores[i] += np.uint8(flat[p + i] + flat[q + i] + flat[r + i] + flat[s + i])
    best = np.uint16(0)
    for i in range(cells):
        best = max(best, scores[i])
    return whole(best)


def sweep(
    image: Bytes,
    pad: int,
    spans: Whole,
    allowed: NDArray[np.bool_],
    turns: NDArray[np.bool_],
    beams: Array,
    bands: Whole,
    offset: Pose,
    within: int,
    most: int,
    lowest: int,
) -> tuple[Keys, Whole, Whole]:
    """Score every allowed cell in `spans` (row, first column, length) at the headings in `turns`.

    Returns the keys and scores of at most `most` of the best, all `within` of the very best, and
    how many cells had each score (complete from best - within up). Scores below `lowest` are
    ignored.
    """
    offsets = np.empty((len(beams) + 3) // 4 * 4, np.int64)
    keys, scores = np.empty((2, 2 * most + image.shape[2]), np.int64)
    counts = np.zeros(TOP * len(offsets) + 2, np.int64)
    count = _sweep(
        (image.reshape(-1), image.shape, pad),
        (spans, allowed, turns, offset),
        (beams, bands),
        (within, most, lowest),
        (offsets, keys, scores, counts),
    )
    return keys[:count], scores[:count], counts


@kernel(_nrt=False)
def _sweep(image: Any, area: Any, scan: Any, limits: tuple[int, int, int], work: Any) -> int:
    flat, shape, pad = image
    spans, allowed, turns, offset = area
    beams, bands = scan
    within, most, lowest = limits
    offsets, keys, scores, counts = work
    row_scores = local_zeros((shape[2],), np.uint16)  # numpy's would not start on a cache line.
    best = bar = count = variable(0)
    for heading in range(len(turns)):
        if not turns[heading]:
            continue
        angle = (heading + offset[2]) * math.tau / len(turns)
        aim(offsets, shape, pad, beams, bands, angle, offset)
        for span in range(len(spans)):
            row, first, length = spans[span, 0], spans[span, 1], spans[span, 2]
            least = max(best - within, lowest)
            if score_row(row_scores, flat, row * shape[2] + first, offsets, length) < least:
                continue
            for i in range(length):
                score = whole(row_scores[i])
                if score >= least and allowed[row, first + i]:
                    best = max(best, score)
                    counts[score] += 1
                    if score >= bar:
                        keys[count], scores[count] = pack(heading, row, first + i), score
                        count += 1
            if count >= 2 * most:
                count, bar = raise_bar(keys, scores, count, counts, best - within, most)
    return raise_bar(keys, scores, count, counts, best - within, most)[0]


@helper(fastmath=False)
def raise_bar(
    keys: Keys, scores: Whole, count: int, counts: Whole, lowest: int, most: int
) -> tuple[int, int]:
    """Keep the cells from the lowest score that lets at most `most` in. Ties go out together."""
    bar, above = len(counts), 0
    while bar > max(lowest, 0) and above + counts[bar - 1] <= most:
        bar -= 1
        above += counts[bar]
    kept = 0
    for i in range(count):
        if scores[i] >= bar:
            keys[kept], scores[kept] = keys[i], scores[i]
            kept += 1
    return kept, bar


def find_spans(allowed: NDArray[np.bool_]) -> Whole:
    """Cover the allowed cells with runs (row, first column, length) of whole `LANES`."""
    rows, columns = allowed.shape
    spans = np.empty((rows * (columns // LANES + 1), 3), np.int64)
    return spans[: _fill_spans(allowed, spans)]


@kernel(_nrt=False)
def _fill_spans(allowed: NDArray[np.bool_], spans: Whole) -> int:
    rows, columns = allowed.shape
    count = 0
    for row in range(rows):
        end = -LANES
        for column in range(columns):
            if allowed[row, column] and column >= end:
                if column >= end + LANES:
                    spans[count, 0], spans[count, 1] = row, column
                    count, end = count + 1, column
                end += LANES
                spans[count - 1, 2] = end - spans[count - 1, 1]
    return count


def suppress(keys: Keys, turn: int, turns: int, most: int) -> Keys:
    """Non-maximum suppression of cells that come best first. A bin is `turn` headings wide."""
    headings, rows, columns = unpack(keys)
    # Bins are numbered by heading, row and column, with a gap round each heading's. Numbers that
    # differed only in their high bits, as keys do, would make the set slow.
    side = int(np.abs([rows, columns]).max(initial=0)) * 2 + 5
    strides = side * side, side, 1
    bins = np.dot(strides, [headings // turn, rows // BIN_CELLS, columns // BIN_CELLS])
    full_turn = turns * strides[0]
    around = np.dot(list(product((-1, 0, 1), repeat=3)), strides)
    peaks: list[int] = []
    taken: set[int] = set()
    for index, own in enumerate((bins % full_turn).tolist()):
        if own not in taken:
            peaks.append(index)
            if len(peaks) == most:
                break
            taken.update(((own + around) % full_turn).tolist())
    return keys[peaks]
