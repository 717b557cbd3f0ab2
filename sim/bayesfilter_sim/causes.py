"""Walking a chain of exceptions."""

from collections.abc import Iterator


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """`error`, and each exception that led to it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
