"""The files that `localize` and `map` write, each known by its option, such as ``--out``."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bayesfilter.output import blaming, check_distinct, replacing
from bayesfilter.robot.maps.files import image_of

PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")

Append = Callable[[str, str | bytes], None]


def check_outputs(outputs: dict[str, Path], inputs: Iterable[Path], map_file: Path | None) -> None:
    """Refuse outputs that cannot be made, or that would destroy an input or the given map."""
    plot = outputs.get("--plot")
    if plot and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise ValueError(f"--plot {plot} must end in one of {', '.join(PLOT_SUFFIXES)}")
    check_distinct(outputs, [*inputs, map_file, image_of(map_file)] if map_file else inputs)


@contextmanager
def writing(outputs: dict[str, Path]) -> Iterator[Append]:
    """Give a function that appends to an option's file. All appear if the block succeeds."""
    with ExitStack() as stack:
        files = {}
        for option, path in outputs.items():
            scratch = stack.enter_context(replacing(path))
            files[option] = stack.enter_context(scratch.open("wb"))

        def append(option: str, content: str | bytes) -> None:
            with blaming(outputs[option]):
                files[option].write(content.encode() if isinstance(content, str) else content)
                files[option].flush()

        yield append
