"""The whole recorded history of one moving frame, to look up at each scan.

A lookup goes by the stamps in the messages' headers. Where those are zero, or come from another
clock than the laser's, it goes by the times at which the recorder received the messages.
"""

import struct
from array import array
from collections.abc import Sequence
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array
from bayesfilter.robot.logs.limits import CLOCK_STEP
from bayesfilter.robot.logs.transform_buffer import NoTransform, interpolate
from bayesfilter.robot.logs.transforms import Transform

# Stamps that jump by over this many seconds, and over this many usual intervals, end a segment.
LONGEST_GAP = 1.0
LONGEST_GAP_INTERVALS = 5
# A scan up to this many seconds before or after a whole history takes its nearest sample.
JUST_OUTSIDE = 1.0
# Transforms beyond this many bytes go to a temporary file, so that a bag may be of any length.
SPOOL_BYTES = 8_000_000
RECORD = struct.Struct("7d")

Indices = NDArray[np.intp]


class Samples:
    """A frame's transforms, in the order of recording. They last until `stack` closes."""

    def __init__(self, stack: ExitStack) -> None:
        self.recorded = array("d")
        self.stamps = array("d")
        self._spool = stack.enter_context(SpooledTemporaryFile(SPOOL_BYTES))  # noqa: SIM115

    def add(self, recorded: float, stamp: float, transform: Transform) -> None:
        """Add all samples before reading any."""
        self.recorded.append(recorded)
        self.stamps.append(stamp)
        self._spool.write(RECORD.pack(*transform))

    def transform(self, index: int) -> Transform:
        self._spool.seek(RECORD.size * index)
        return Transform(*RECORD.unpack(self._spool.read(RECORD.size)))


class _Timeline(NamedTuple):
    """Sorted times, and the index of the sample at each."""

    times: Array
    indices: Indices

    @classmethod
    def of(cls, times: Array, indices: Indices) -> "_Timeline":
        order = indices[np.argsort(times[indices], kind="stable")]
        return cls(times[order], order)


class History:
    """Interpolates within segments of the samples, which end at a gap or a step of the clock."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self.stamps = np.frombuffer(samples.stamps)
        self.paired_by_recording = 0
        """How many answers of `at` went by the time of recording."""
        self.doubtful_offset: float | None = None
        """Seconds by which stamps were ahead of a scan's, where a delay could also explain that."""
        intervals = np.diff(np.unique(self.stamps))
        usual = np.quantile(intervals, 0.5, method="lower") if len(intervals) else 0.0
        self._longest_gap = max(LONGEST_GAP, LONGEST_GAP_INTERVALS * float(usual))

        segments = self._split(np.arange(len(self.stamps)))
        # A lone sample with a stray stamp is dropped, so that it does not break its segment.
        if longer := [segment for segment in segments if len(segment) > 1]:
            segments = self._split(np.concatenate(longer))
        recorded = np.frombuffer(samples.recorded)
        self._by_stamp = [_Timeline.of(self.stamps, segment) for segment in segments]
        self._by_recording = _Timeline.of(recorded, np.concatenate(segments))
        self._recording_spans = _spans(recorded, segments)

        spans = self._stamp_spans = _spans(self.stamps, segments)
        # Stamps that never advance, such as zeros, say nothing.
        self._stuck = [len(times) > 1 and times[0] == times[-1] for times, _ in self._by_stamp]
        spans[:, self._stuck] = np.nan
        spans[0, 0] -= JUST_OUTSIDE
        spans[1, -1] += JUST_OUTSIDE
        self._first_is_unique = not (spans[0, 1:] <= spans[1, 0]).any()
        """Whether no later segment goes back to the first one's stamps."""
        self._begins_with_scans: bool | None = None

    def at(self, stamp: float, recorded: float) -> Transform | None:
        """The transform for a scan with this stamp and time of recording, or None in a gap.

        Scans must come in the order of recording.
        """
        start, end = self._stamp_spans[:, 0].tolist()
        if self._begins_with_scans is None:
            self._begins_with_scans = abs(stamp - start) < CLOCK_STEP
        # Stamps that begin together are on one clock, however late either was recorded.
        if self._begins_with_scans and start <= stamp <= end and self._first_is_unique:
            return self._interpolate(self._by_stamp[0], stamp)
        return self._at_time_of_recording(stamp, recorded) or self._at_stamp(stamp, recorded)

    def _at_stamp(self, stamp: float, recorded: float) -> Transform | None:
        if not (covering := _covering(self._stamp_spans, stamp)):
            return None
        # A clock that was set back gives the same stamps twice.
        starts, ends = self._recording_spans
        nearest = min(covering, key=lambda k: max(starts[k] - recorded, recorded - ends[k]))
        return self._interpolate(self._by_stamp[nearest], stamp)

    def _at_time_of_recording(self, stamp: float, recorded: float) -> Transform | None:
        """The transform recorded with a scan, if its stamp shows that it is on another clock."""
        if not (covering := _covering(self._recording_spans, recorded)):
            return None
        times, indices = self._by_recording
        offset = self.stamps.item(indices[times.searchsorted(recorded)]) - stamp
        if self._stuck[covering[0]] or abs(offset) > max(CLOCK_STEP, self._longest_gap):
            transform = self._interpolate(self._by_recording, recorded)
            self.paired_by_recording += transform is not None
            return transform
        if abs(offset) > self._longest_gap:
            self.doubtful_offset = offset
        return None

    def _split(self, indices: Indices) -> list[Indices]:
        jumps = np.flatnonzero(np.abs(np.diff(self.stamps[indices])) > self._longest_gap)
        return np.split(indices, jumps + 1)

    def _interpolate(self, timeline: _Timeline, time: float) -> Transform | None:
        def sample(position: int) -> Transform:
            return self._samples.transform(timeline.indices.item(position))

        times = cast("Sequence[float]", timeline.times.data)  # A view that gives Python's floats.
        try:
            return interpolate(times, sample, time, self._longest_gap)
        except NoTransform:
            return None


def _spans(times: Array, segments: list[Indices]) -> Array:
    """The first and the last time of each segment, as two rows."""
    return np.transpose([(times[segment].min(), times[segment].max()) for segment in segments])


def _covering(spans: Array, time: float) -> list[int]:
    """The segments whose spans hold a time."""
    return list(np.flatnonzero((spans[0] <= time) & (time <= spans[1])))
