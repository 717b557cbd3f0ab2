"""The errors that callers may want to tell apart. Every bad argument is a `ValueError`."""


class ImpossibleReading(ValueError):
    """The belief gives this reading a probability of zero."""


class BadFile(ValueError):
    """A file cannot be used. The message names the file, the place and the cause."""
