"""The base of the localizer's mutable parts."""

from typing_extensions import Self


class Copyable:
    """Its methods replace attributes and never change one in place, so a shallow copy is safe."""

    def copy(self) -> Self:
        """An independent twin."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def __copy__(self) -> Self:
        return self.copy()
