"""Whether expectations held: in one run, and over many seeds."""

from typing import NamedTuple

NEVER = "never"


class Verdict(NamedTuple):
    """One expectation of one filter in one run."""

    filter: str
    key: str
    expected: str
    """In words, such as "at most 0.2 m"."""
    measured: str
    """In words, such as "0.031 m" or "never"."""
    value: float | None
    """The number behind `measured`. None if there is no finite one."""
    held: bool | None
    """None if there was nothing to measure, which never passes."""
    should_fail: bool
    """Whether `fails` lists it."""

    @property
    def passed(self) -> bool:
        return self.held is not None and self.held != self.should_fail

    @property
    def text(self) -> str:
        return f"{self.filter} {self.key}: {self.measured} (expected {self.expected})"


class Tally(NamedTuple):
    """One filter over many seeds."""

    filter: str
    seeds: int
    failing: tuple[int, ...]
    """The seeds on which any of its verdicts did not pass."""
    required: float
    """Its `pass_rate`."""

    @property
    def rate(self) -> float:
        return (self.seeds - len(self.failing)) / self.seeds

    @property
    def passed(self) -> bool:
        return self.rate >= self.required - 1e-12
