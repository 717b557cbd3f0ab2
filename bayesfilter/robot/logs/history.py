"""The whole recorded history of one moving frame, whatever its clock did."""

import struct
from array import array
from collections.abc import Iterable, Sequence
from typing import IO, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from bayesfilter.protocols import Array
from bayesfilter.robot.logs.limits import CLOCK_STEP
from bayesfilter.robot.logs.transform_buffer import NoTransform, interpolate
from bayesfilter.robot.logs.transforms import Transform

# Stamps that jump by over this many seconds, and over this many usual intervals, break a history.
LONGEST_GAP = 1.0
LONGEST_GAP_INTERVALS = 5
# A scan up to this many seconds before or after a whole history takes its nearest sample.
JUST_OUTSIDE = 1.0
RECORD = struct.Struct("7d")

Sample = tuple[float, float, Transform]
"""The time of recording, the header's stamp, and the transform."""


class _Timeline(NamedTuple):
    """Sorted times, and the number of the sample at each."""

    times: Array
    samples: NDArray[np.intp]

    @classmethod
    def of(cls, times: Array, samples: NDArray[np.intp]) -> "_Timeline":
        order = samples[np.argsort(times[samples], kind="stable")]
        return cls(times[order], order)


class History:
    """Interpolates within stretches of samples, which end at a gap or a step of the clock.

    The transforms are kept in the file `spool`, since a bag may record them long before or after
    the scan with the same stamp.
    """

    def __init__(self, samples: Iterable[Sample], spool: IO[bytes]) -> None:
        self._spool = spool
        times = array("d")
        for recorded, stamp, transform in samples:
            times.extend((recorded, stamp))
            spool.write(RECORD.pack(*transform))
        self._recorded, self.stamps = np.frombuffer(times).reshape(-1, 2).T
        self.paired_by_recording = 0
        """How many answers of `at` went by the time of recording."""
        self.doubtful_offset: float | None = None
        """Seconds by which stamps were ahead of a scan's, where a delay could also explain that."""
        intervals = np.diff(np.sort(self.stamps))
        intervals = np.sort(intervals[intervals > 0])
        usual = intervals[(len(intervals) - 1) // 2] if len(intervals) else 0.0
        self._longest_gap = max(LONGEST_GAP, LONGEST_GAP_INTERVALS * float(usual))
        stretches = self._split(np.arange(len(self.stamps)))
        # A lone sample with a stray stamp is dropped, so that it does not break its stretch.
        if longer := [stretch for stretch in stretches if len(stretch) > 1]:
            stretches = self._split(np.concatenate(longer))
        self._stretches = [_Timeline.of(self.stamps, stretch) for stretch in stretches]
        self._by_recording: dict[int, _Timeline] = {}
        spans = _spans(self.stamps, stretches)
        self._recording_spans = _spans(self._recorded, stretches)
        # Stamps that never advance, such as zeros, say nothing.
        self._stuck = [len(times) > 1 and times[0] == times[-1] for times, _ in self._stretches]
        spans[:, self._stuck] = np.nan
        spans[0, :1] -= JUST_OUTSIDE
        spans[1, -1:] += JUST_OUTSIDE
        self._stamp_spans = spans
        self._first_span: list[float] = spans[:, 0].tolist() if stretches else [np.nan, np.nan]
        self._repeats_stamps = bool((spans[0, 1:] <= self._first_span[1]).any())
        self._begins_with_scans: bool | None = None

    def at(self, stamp: float, recorded: float) -> Transform | None:
        """The transform for a scan with this stamp and time of recording, or None in a gap.

        Scans must come in the order of recording.
        """
        start, end = self._first_span
        if self._begins_with_scans is None:
            self._begins_with_scans = abs(stamp - start) < CLOCK_STEP
        # Stamps that begin together are on one clock, however late either was recorded.
        if self._begins_with_scans and start <= stamp <= end and not self._repeats_stamps:
            return self._interpolate(self._stretches[0], stamp)
        return self._by_time_of_recording(stamp, recorded) or self._by_stamp(stamp, recorded)

    def _by_stamp(self, stamp: float, recorded: float) -> Transform | None:
        if not (covering := _covering(self._stamp_spans, stamp)):
            return None
        # A clock that was set back gives the same stamps twice.
        starts, ends = self._recording_spans
        nearest = min(covering, key=lambda k: max(starts[k] - recorded, recorded - ends[k]))
        return self._interpolate(self._stretches[nearest], stamp)

    def _by_time_of_recording(self, stamp: float, recorded: float) -> Transform | None:
        """The transform recorded with a scan, if its stamp shows that it is on another clock."""
        for index in _covering(self._recording_spans, recorded):
            if index not in self._by_recording:
                samples = self._stretches[index].samples
                self._by_recording[index] = _Timeline.of(self._recorded, samples)
            times, samples = timeline = self._by_recording[index]
            offset = self.stamps.item(samples[times.searchsorted(recorded)]) - stamp
            if self._stuck[index] or abs(offset) > max(CLOCK_STEP, self._longest_gap):
                transform = self._interpolate(timeline, recorded)
                self.paired_by_recording += transform is not None
                return transform
            if abs(offset) > self._longest_gap:
                self.doubtful_offset = offset
        return None

    def _split(self, samples: NDArray[np.intp]) -> list[NDArray[np.intp]]:
        jumps = np.flatnonzero(np.abs(np.diff(self.stamps[samples])) > self._longest_gap)
        return np.split(samples, jumps + 1) if len(samples) else []

    def _interpolate(self, timeline: _Timeline, time: float) -> Transform | None:
        def sample(index: int) -> Transform:
            self._spool.seek(RECORD.size * timeline.samples.item(index))
            return Transform(*RECORD.unpack(self._spool.read(RECORD.size)))

        times = cast("Sequence[float]", timeline.times.data)  # A view that gives Python's floats.
        try:
            return interpolate(times, sample, time, self._longest_gap)
        except NoTransform:
            return None


def _spans(times: Array, stretches: list[NDArray[np.intp]]) -> Array:
    """The first and the last time of each stretch, as two rows."""
    spans = [(times[stretch].min(), times[stretch].max()) for stretch in stretches]
    return np.reshape(spans, (-1, 2)).T


def _covering(spans: Array, time: float) -> list[int]:
    return list(np.flatnonzero((spans[0] <= time) & (time <= spans[1])))
