"""``bayesfilter list``: the bundled scenarios."""


def command() -> None:
    """List the bundled scenarios, and what each one teaches."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from bayesfilter_sim.scenario.catalog import COURSE, bundled_scenarios, description_of

    table = Table(box=None, show_header=False, padding=(0, 1, 1, 0))
    scenarios = bundled_scenarios()
    table.add_column(style="bold", no_wrap=True)
    for chapter, lessons in COURSE.items():
        table.add_row("", Text(chapter.upper(), style="bold"))
        for name in lessons:
            table.add_row(name, Text(description_of(scenarios[name])))
    Console().print(table)
    print('\nRun one with `bayesfilter watch NAME`, or build on it with `extends = "NAME"`.')
    print(f"The files are in {next(iter(scenarios.values())).parent}")
