"""How beliefs and results show themselves in Jupyter."""

import importlib


class Drawable:
    """A notebook shows this as a picture, under its `repr`."""

    __slots__ = ()

    def _repr_png_(self) -> bytes:
        # By name, since `plot` is built on the beliefs, and only a notebook ever calls this.
        return bytes(importlib.import_module("bayesfilter.plot.inline").png_of(self))
