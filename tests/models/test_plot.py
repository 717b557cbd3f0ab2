import math

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bayesfilter as bf
from bayesfilter import plot, robot

GAUSSIAN = bf.Gaussian([1, -2, 5], [[1, 0.3, 0], [0.3, 0.25, 0], [0, 0, 4]])
WHITE, WALL, UNKNOWN = (255, 255, 255), (43, 47, 54), (227, 229, 232)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def pixel(ax, x, y):
    ax.figure.canvas.draw()
    image = np.asarray(ax.figure.canvas.buffer_rgba())
    column, row = ax.transData.transform((x, y))
    return tuple(image[len(image) - 1 - int(row), int(column), :3].tolist())


def is_blue(colour):
    return colour[2] > colour[0] + 60


@pytest.mark.parametrize("yaw", [0, 0.6, -2.5])
def test_a_map_lies_where_to_world_says(yaw):
    floor = robot.OccupancyMap([[0, 100, 0], [-1, 0, 0]], 0.5, (10, 20, yaw))
    ax = plot.floor(floor)
    cells = [(0, 1), (1, 0), (0, 0), (1, 1)]
    assert [pixel(ax, *floor.to_world(*cell)) for cell in cells] == [WALL, UNKNOWN, WHITE, WHITE]
    assert not ax.viewLim.contains(0, 0)


@pytest.mark.parametrize("layout", ["constrained", "compressed", "tight"])
def test_a_map_can_be_saved_with_any_layout(layout, tmp_path):
    figure = Figure(layout=layout)
    plot.floor(robot.OccupancyMap([[100]], 1.0), figure.subplots())
    figure.savefig(tmp_path / "map.png", bbox_inches="tight")
    assert plt.imread(tmp_path / "map.png")[..., :3].mean() < 0.7


def test_a_huge_map_keeps_its_thin_walls():
    cells = np.zeros((30, 9_001))
    cells[:, 7_003] = 100
    floor = robot.OccupancyMap(cells, 0.1)
    ax = plot.floor(floor)
    ax.set_xlim(698, 703)
    assert (pixel(ax, *floor.to_world(15, 7_003)), pixel(ax, 701, 1.5)) == (WALL, WHITE)


def test_the_outer_ellipse_holds_95_percent():
    ellipse = plot.belief(GAUSSIAN).patches[0]
    outline = ellipse.get_patch_transform().transform([(1, 0), (0, 1), (0.6, 0.8)]) - [1, -2]
    squares = np.sum(outline @ np.linalg.inv(GAUSSIAN.cov[:2, :2]) * outline, axis=1)
    np.testing.assert_allclose(squares, stats.chi2.ppf(0.95, 2))


@pytest.mark.parametrize(
    ("belief", "component", "exact"),
    [
        (GAUSSIAN, 2, stats.norm(5, 2)),
        (bf.Unscented([1], 4), None, stats.norm(1, 2)),
        (bf.Beta(46, 30), None, stats.beta(46, 30)),
        (bf.Beta(0.5, 0.5), None, stats.beta(0.5, 0.5)),
    ],
)
def test_curves_are_densities(belief, component, exact):
    xs, ys = plot.belief(belief, components=component).lines[0].get_data()
    np.testing.assert_allclose(ys, exact.pdf(xs))
    assert exact.cdf(xs[-1]) - exact.cdf(xs[0]) > 0.9


def test_grids_and_particles_share_a_scale_and_get_their_own_colours():
    grid = bf.Grid.from_belief(GAUSSIAN, bf.Box([-4, -5, -5], [6, 1, 15], 41))
    ax = plot.belief(grid, components=1, label="grid")
    plot.belief(bf.Particles.from_belief(GAUSSIAN, 20_000), ax, components=1, label="particles")
    first, second = (patch for patch in ax.patches if hasattr(patch, "get_data"))
    for density, edges, _ in first.get_data(), second.get_data():
        middles = (edges[1:] + edges[:-1]) / 2
        np.testing.assert_allclose(density, stats.norm.pdf(middles, -2, 0.5), atol=0.08)
    assert first.get_edgecolor() != second.get_edgecolor()
    assert [text.get_text() for text in ax.get_legend().texts] == ["grid", "particles"]


@pytest.mark.parametrize("flip", [1, -1])
@pytest.mark.parametrize("kind", ["box", "floor", "particles"])
def test_mass_is_drawn_where_it_is(kind, flip):
    free = np.ones((3, 5), bool)
    free[2, 1] = False
    space = bf.Floor(free) if kind == "floor" else bf.Box([0.5, 0.5], [4.5, 2.5], [5, 3])
    belief = bf.Grid.uniform(space).innovate(bf.PositionFix(0.1)([3.5, 0.5]))
    belief = bf.Particles.from_belief(belief, 10) if kind == "particles" else belief
    ax = plot.belief(belief, components=(0, 1)[::flip])
    ax.set(xlim=(0, 5), ylim=(0, 5))
    assert is_blue(pixel(ax, *(3.5, 0.5)[::flip]))
    assert pixel(ax, *(1.5, 2.5)[::flip]) == (WALL if kind == "floor" else WHITE)


def test_bars_line_up_by_label():
    ax = plot.belief(bf.Grid(bf.Labels(["$a^$", 2]), [0.2, 0.8]))
    plot.belief(bf.Grid(bf.Labels([2, "$a^$"]), [0.7, 0.3]), ax)
    ax.figure.canvas.draw()
    bars = sorted((bar.get_x(), bar.get_height()) for bar in ax.patches)
    np.testing.assert_allclose(bars, [(-0.4, 0.2), (0, 0.3), (0.6, 0.8), (1, 0.7)], atol=1e-6)


def test_a_pose_grid_on_its_map():
    floor = robot.OccupancyMap(np.pad(np.zeros((28, 38)), 1, constant_values=100), 0.1, (0, 0, 0.4))
    x, y = floor.to_world(10, 25)
    ax = plot.belief(robot.PoseGrid.from_belief(bf.Gaussian([x, y, 1], 0.01), floor))
    assert is_blue(pixel(ax, x, y))
    assert pixel(ax, *floor.to_world(0, 5)) == WALL
    assert "100%" in [text.get_text() for text in ax.texts]
    assert "100% spread" in plot.belief(
        robot.PoseGrid.uniform(floor), plt.figure().gca()
    ).get_title("left")


@pytest.mark.parametrize("form", ["list", "sequence", "tracks"])
def test_a_run_with_its_bands(form):
    belief, zs = bf.Gaussian([0, 0], 1), np.array([[1.0], [2.0], [2.5]])
    motion, gps = bf.ConstantVelocity(1, dt=1), bf.PositionFix(1, [0])
    prior, beliefs = belief, [belief := belief.predict(motion()).innovate(gps(z)) for z in zs]
    result = beliefs
    if form != "list":
        result = bf.filter_sequence(prior, motion, gps, zs if form == "sequence" else [-zs, zs])
    axes = plot.run(result, times=[10, 20, 30], names=["x", "v"], truth=np.ones((3, 2)), track=1)
    assert [ax.get_ylabel() for ax in axes] == ["x", "v"]
    np.testing.assert_allclose(axes[1].lines[0].get_ydata(), [each.mean[1] for each in beliefs])
    band = axes[1].collections[0].get_paths()[0].vertices
    expected = stats.norm.interval(0.95, belief.mean[1], belief.cov[1, 1] ** 0.5)
    np.testing.assert_allclose(np.unique(band[band[:, 0] == 30, 1]), expected)


def test_headings_do_not_jump_at_the_seam():
    beliefs = [bf.Gaussian([angle], 0.01, angles=[0]) for angle in (3.0, 3.1, 3.3)]
    [ax] = plot.run(beliefs, truth=[3.0, 3.2 - math.tau, 3.1])
    np.testing.assert_allclose(
        [line.get_ydata() for line in ax.lines], [[3, 3.1, 3.3], [3, 3.2, 3.1]]
    )


def test_a_run_over_labels():
    urns = bf.Grid.uniform(bf.Labels(["one", "two"]))
    [ax] = plot.run([urns, urns.innovate(bf.Likelihood([0.3, 0.1]))])
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], [[0.5, 0.75], [0.5, 0.25]])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.belief([GAUSSIAN]), "belief must"),
        (lambda: plot.belief(GAUSSIAN, components=3), "components"),
        (lambda: plot.belief(GAUSSIAN, components=(0, 1, 2)), "components"),
        (lambda: plot.run(GAUSSIAN), "result"),
        (lambda: plot.run([]), "result"),
        (lambda: plot.run([GAUSSIAN], truth=[1]), "truth"),
        (lambda: plot.run([GAUSSIAN], plt.gca()), "axes"),
        (lambda: plot.floor("map.yaml"), "occupancy_map"),
    ],
)
def test_bad_arguments_are_named(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


def test_one_of_several_ragged_tracks_is_drawn_over_dates():
    prior, fix = bf.Gaussian([0], 1), bf.LinearSensor(1, 1)
    result = bf.filter_sequence(prior, None, fix, [[1.0], [2.0, 4.0, 6.0]])
    dates = np.arange("2024-01-01", "2024-01-04", dtype="datetime64[D]")
    [panel] = bf.plot.run(result, times=dates, track=1)
    np.testing.assert_array_equal(panel.lines[0].get_xdata(), dates)
    np.testing.assert_allclose(panel.lines[0].get_ydata(), [1, 2, 3])


@pytest.mark.parametrize("form", ["sequence", "grids", "particles"])
def test_the_band_of_a_skewed_belief_holds_what_it_says(form):
    box = bf.Box([0.005], [14.995], 1_500)
    grid = bf.Grid(box, np.exp(-box.centres()))
    result = {
        "sequence": lambda: bf.filter_sequence(grid, None, bf.PositionFix(1, [0]), [np.nan] * 2),
        "grids": lambda: [grid] * 2,
        "particles": lambda: [bf.Particles(box.centres(), grid.probabilities)] * 2,
    }[form]()
    heights = bf.plot.run(result)[0].collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose([heights.min(), heights.max()], -np.log([0.975, 0.025]), atol=0.01)
