"""``bayesfilter new``: a commented scenario file to start from, or a homework exercise."""

import json
from contextlib import ExitStack
from importlib import resources
from pathlib import Path
from typing import Annotated, Literal

import typer

from bayesfilter.output import replacing

Exercise = Literal["histogram", "kalman", "particles"]


def command(
    file: Annotated[Path, typer.Argument(help="The file to make.")] = Path("scenario.toml"),
    exercise: Annotated[
        Exercise | None,
        typer.Option(case_sensitive=False, help="Also write a Python file to fill in."),
    ] = None,
) -> None:
    """Write a commented scenario file to start from, or a homework exercise."""
    file = file if file.suffix or not file.name else file.with_suffix(".toml")
    if exercise is None:
        texts = {file: _template("scenario/starter.toml")}
    else:
        texts = _exercise_files(file, exercise)
    for path in texts:
        if path.exists():
            raise ValueError(f"{path} already exists; choose another name")
    with ExitStack() as together:
        for path, text in texts.items():
            together.enter_context(replacing(path)).write_text(text, encoding="utf-8")
    name = f'"{file}"' if " " in str(file) else file
    then = f"Fill in {file.with_suffix('.py')}, and then" if exercise else "Next"
    print(f"Wrote {' and '.join(map(str, texts))}. {then}:")
    print(f"  bayesfilter watch {name}\n  bayesfilter test {name}")


def _exercise_files(file: Path, exercise: Exercise) -> dict[Path, str]:
    if file.suffix.lower() != ".toml":
        raise ValueError(f"{file}: name the scenario, such as hw.toml; the .py file goes beside it")
    solution = file.with_suffix(".py")
    stem = f"homework/exercises/{exercise}"
    quoted = json.dumps(solution.name, ensure_ascii=False)
    return {
        file: _template(f"{stem}.toml").replace('"SOLUTION"', quoted),
        solution: _template(f"{stem}.py.txt"),
    }


def _template(name: str) -> str:
    return (resources.files("bayesfilter_sim") / name).read_text(encoding="utf-8")
