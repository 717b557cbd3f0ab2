"""The base of the localizer's mutable parts."""

from typing_extensions import Self


class Copyable:
    """A subclass copies those of its parts that it changes in place. All others are shared."""

    def copy(self) -> Self:
        """An independent twin."""
        twin = object.__new__(type(self))
        # Assigning `__dict__` would be quicker, but CPython would then read attributes more slowly.
        for name, value in vars(self).items():
            setattr(twin, name, value)
        return twin

    def __copy__(self) -> Self:
        return self.copy()
