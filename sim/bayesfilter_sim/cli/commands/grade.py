"""``bayesfilter grade``: an exercise and a folder of solutions in, a table of grades out."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bayesfilter_sim.cli.options import Seeds


def command(
    exercise: Annotated[Path, Argument(help="Your own copy of the exercise's scenario file.")],
    folder: Annotated[Path, Argument(help="Each .py file in or below it is one submission.")],
    seeds: Seeds = 1,
    csv: Annotated[Path | None, Option(metavar="FILE", help="The grades, as CSV.")] = None,
    timeout: Annotated[
        float, Option(metavar="S", min=1, max=86_400, help="Seconds for each submission.")
    ] = 60.0,
) -> None:
    """Check a folder of homework solutions. This runs their code, with your permissions."""
    from bayesfilter.output import check_distinct
    from bayesfilter_sim.homework.grading import Grader, submissions_in
    from bayesfilter_sim.reports import console
    from bayesfilter_sim.reports.outputs import check_writable, write
    from bayesfilter_sim.reports.text import counted, csv_text
    from bayesfilter_sim.scenario.loading import load_scenario

    scenario = load_scenario(exercise)
    submissions = list(submissions_in(folder))
    if not submissions:
        raise ValueError(f"{folder}: is not a folder with Python (.py) files")
    if csv:
        check_distinct({"--csv": csv}, [*scenario.inputs, *submissions])
        check_writable(csv)
    grader = Grader(scenario, seeds, timeout)
    rows: list[list[object]] = [["submission", *grader.keys, "remark"]]
    complete = 0
    for submission in submissions:
        name = submission.relative_to(folder).as_posix()
        passed, remark = grader.grade(submission)
        rows.append([name, *map(int, passed.values()), remark])
        complete += all(passed.values())
        style = console.GOOD if all(passed.values()) else console.BAD
        console.show([console.plain(f"{sum(passed.values())}/{len(passed)} {name}", style)])
        if remark:
            console.show([console.indented(console.plain(remark), 4)])
    print(f"{complete} of {counted(len(submissions), 'submission')} passed everything")
    if csv:
        write(csv, [csv_text(rows)])
