"""What a notebook shows: pictures of beliefs and results, printed forms, and animations."""

import io
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from PIL import Image

import bayesfilter as bf
from bayesfilter import textbook
from bayesfilter.robot import Localizer, OccupancyMap
from bayesfilter_sim import Run, run_scenario

TOUR = Path(__file__).resolve().parents[2] / "examples" / "tour.ipynb"
ROOM = OccupancyMap(np.pad(np.zeros((30, 40)), 1, constant_values=100), 0.1)
BLUE = (0x00, 0x72, 0xB2)


@pytest.fixture(autouse=True)
def _no_figures():
    plt.close("all")
    yield
    plt.close("all")


def walk(prior, *shape):
    return bf.filter_sequence(prior, bf.LinearMotion([[1]], 1.0), bf.PositionFix(1.0, [0]), *shape)


def line():
    return bf.Grid.uniform(bf.Box([-5], [5], [41]))


def test_the_example_notebook_runs_and_each_cell_shows_one_picture(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(TOUR, as_version=4)
    NotebookClient(notebook, timeout=600).execute()
    *pictures, film = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    for (output,) in pictures:
        assert "image/png" in output.data and len(output.data["text/plain"]) < 400
    assert film[-1].data["text/html"].count("data:image/png") == 36


@pytest.mark.parametrize(
    "make",
    [
        lambda: bf.Beta(2, 5),
        lambda: bf.Unscented(np.zeros(30), np.eye(30)),
        lambda: bf.Gated(line()),
        lambda: bf.Grid(bf.Labels(["$a_$", "b"]), [0.3, 0.7]),
        lambda: Localizer(ROOM, (1, 1, 0)).belief,
        lambda: Localizer(ROOM, (1, 1, 0), filter="particles").belief,
        lambda: walk(bf.Gaussian([0], 1.0), np.ones((3, 9, 1))),
        lambda: walk(bf.Gaussian([0], 1.0), [np.ones((4, 1)), np.ones((9, 1))]),
        lambda: walk(line(), np.ones((9, 1))),
        lambda: walk(line(), [np.ones((4, 1)), np.ones((9, 1))]),
    ],
)
def test_it_draws_itself_without_leaving_a_figure_open(make):
    pixels = np.asarray(Image.open(io.BytesIO(make()._repr_png_())).convert("RGB"), int)
    assert (abs(pixels - BLUE).max(axis=2) < 40).any() and not plt.get_fignums()


def test_a_small_grid_prints_its_probabilities():
    assert "[0.25, 0, 0.75]" in repr(bf.Grid(bf.Ring(3), [1, 0, 3]))
    assert "mean=" in repr(bf.Grid.uniform(bf.Ring(51)))


def test_a_textbook_histogram_is_drawn_as_its_cells():
    peaks = np.array([0.5, 0, 0.2, 0, 0.3])
    (stairs,) = bf.plot.belief(
        textbook.HistogramFilter(bf.Ring(5), peaks), plt.figure().gca()
    ).patches
    assert np.allclose(stairs.get_data().values, peaks)


def test_a_scenarios_result_prints_its_verdicts_and_plots_its_errors():
    result = run_scenario("corridor")
    assert len(repr(result)) < 300 and all(each.text in repr(result) for each in result.verdicts)
    (ax,) = bf.plot.run(result)
    estimate, truth = (each.get_ydata() for each in ax.lines)
    assert np.allclose(truth, result.truth[:, 0])
    assert np.allclose(abs(estimate - truth), result.filters["grid"].error)
    with pytest.raises(ValueError, match=r"animate Run\(scenario"):
        bf.plot.animate(result)


@pytest.mark.parametrize(
    "make",
    [
        lambda: [bf.Gaussian([x, 0], 1.0) for x in range(10)],
        lambda: walk(bf.Gaussian([0], 1.0), np.arange(10.0)),
        lambda: walk(line(), np.arange(10.0) / 3),
        lambda: Run("linear"),
    ],
)
def test_an_animation_has_a_different_picture_for_each_frame(make, tmp_path):
    bf.plot.animate(make(), frames=4).save(tmp_path / "run.gif", writer="pillow")
    with Image.open(tmp_path / "run.gif") as film:
        assert film.n_frames == 4
