"""Labels, times, missing values and reused buffers, against the same data as plain numbers."""

import datetime as dt
import pickle
import subprocess
import sys
from collections import OrderedDict, namedtuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesfilter as bf

HEALTH = bf.Labels(["ill", "well"])
PRIOR = bf.Grid(HEALTH, [0.01, 0.99])
TEST = pd.Series({"well": 0.096, "ill": 0.8})
ILL = 0.008 / (0.008 + 0.99 * 0.096)
LINE, CART, FIX = bf.Gaussian([0, 0], 100), bf.ConstantVelocity(0.01), bf.PositionFix(0.01, [0])


def test_the_library_does_not_import_pandas():
    program = "import sys, bayesfilter as bf; bf.Trials(1, 2); assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("held", [lambda s: s, pd.Series.to_frame, lambda s: s.astype("Float64")])
def test_priors_and_likelihoods_match_by_label(held):
    prior = held(pd.Series({"well": 0.99, "ill": 0.01}))
    assert bf.Grid(HEALTH, prior).innovate(bf.Likelihood(held(TEST)))["ill"] == pytest.approx(ILL)
    logs = bf.Grid.from_logs(HEALTH, np.log(prior)).innovate(bf.LogLikelihood(held(np.log(TEST))))
    assert logs["ill"] == pytest.approx(ILL)


def test_row_numbers_go_by_position_and_other_labels_are_refused():
    rows = pd.DataFrame({"name": ["b", "a"], "p": [0.3, 0.7]}).sort_values("name")
    assert bf.Grid(bf.Labels(rows["name"]), rows["p"])["a"] == pytest.approx(0.7)
    assert bf.Grid(bf.Labels([1, 2]), pd.Series([0.3, 0.7]))[1] == pytest.approx(0.3)
    assert bf.Grid(bf.Labels([1, 2]), pd.Series([2, 2, 2, 1]).value_counts())[2] == 0.75
    with pytest.raises(ValueError, match=r"labels.*'sick'.*to_numpy"):
        bf.Grid(HEALTH, TEST.rename({"ill": "sick"}))
    with pytest.raises(ValueError, match="sort_index"):
        bf.Grid(bf.Ring(2), rows["p"])


CHAIN = pd.DataFrame([[0.1, 0.9], [0.6, 0.4]], ["well", "ill"], ["ill", "well"])


@pytest.mark.parametrize(
    "table", [CHAIN, CHAIN[["well", "ill"]], CHAIN[["well", "ill"]].reset_index(drop=True)]
)
def test_a_transition_matches_rows_and_columns(table):
    chain = pickle.loads(pickle.dumps(bf.Transition(table)))
    assert PRIOR.predict(chain())["ill"] == pytest.approx(0.01 * 0.6 + 0.99 * 0.1)
    cloud = bf.Particles.from_belief(PRIOR, 20_000).predict(chain())
    assert 1 - cloud.mean[0] == pytest.approx(0.105, abs=0.01)


RESULTS = pd.DataFrame({"no": 1 - TEST, "yes": TEST})


@pytest.mark.parametrize(
    "given", [(RESULTS,), (RESULTS, ["yes", "no"]), ({"yes": TEST, "no": (1 - TEST)[::-1]},)]
)
def test_a_table_sensor_matches_cells_and_symbols(given):
    sensor = bf.TableSensor(*given, space=HEALTH)
    zs = pd.Series(["yes", pd.NA], dtype="string")
    assert_allclose(bf.filter_sequence(PRIOR, None, sensor, zs).probabilities[:, 0], ILL)
    drawn = sensor.sample(np.zeros((5000, 1)), np.random.default_rng(0))
    assert (drawn == "yes").mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("zs", [TEST.to_frame().T, [TEST], [TEST.to_frame().T]])
def test_a_sequence_of_likelihoods_matches_its_columns(zs):
    result = bf.filter_sequence(PRIOR, None, bf.Likelihood, zs)
    assert result.probabilities.flat[0] == pytest.approx(ILL)


def test_matrices_are_matched_to_the_vectors_beside_them():
    cov = pd.DataFrame([[0.5, 4], [1, 0.5]], ["v", "x"], ["x", "v"])
    belief = bf.Gaussian(pd.Series({"x": 0, "v": 2}), cov)
    assert_allclose(belief.cov, [[1, 0.5], [0.5, 4]])
    F = pd.DataFrame([[1, 1], [1, 0]], ["x", "v"], ["v", "x"])
    B = pd.DataFrame([[1, -1], [0, 0]], ["v", "x"], ["push", "brake"])
    motion = bf.LinearMotion(F, 0, B).with_cov(pd.Series({"v": 1, "x": 0}))
    moved = belief.predict(motion(pd.Series({"brake": 1, "push": 4})))
    assert_allclose(moved.mean, [2, 5])
    assert_allclose(moved.cov, [[6, 4.5], [4.5, 5]])


def test_readings_are_matched_to_a_sensors_rows_and_beacons():
    sensor = bf.LinearSensor(pd.DataFrame(np.eye(2), ["x", "y"]), 0)
    zs = pd.DataFrame({"y": [2.0], "x": [1.0]})
    assert_allclose(LINE.innovate(sensor(zs.iloc[0])).mean, [1, 2])
    assert_allclose(bf.filter_sequence(LINE, None, sensor, zs).means, [[1, 2]])
    tracks = bf.filter_sequence(LINE, None, bf.LinearSensor(np.eye(2), 0), [zs[["x", "y"]], zs])
    assert_allclose(tracks.means, [[[1, 2]]] * 2)
    radio = bf.RangeOnly(pd.DataFrame(np.eye(2), ["x", "y"]), 1)
    assert_allclose(radio(zs.iloc[0]).value, [1, 2])


def test_features_match_examples_and_outcomes():
    counts = pd.DataFrame({"win": [3, 0], "work": [0, 3]}, ["first", "second"])
    words = bf.MultinomialFeature(counts, pd.Series({"second": "ham", "first": "spam"}))
    mail = bf.Grid.uniform(bf.Labels(words.labels))
    assert mail.innovate(words(pd.Series({"work": 0, "win": 1})))["spam"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    "steps",
    [
        np.full(9, 500_000, "timedelta64[us]"),
        pd.Series(pd.date_range("2024-01-01", periods=10, freq="500ms")).diff()[1:],
        [dt.timedelta(seconds=0.5)] * 9,
        [np.timedelta64(500, "ms"), pd.Timedelta("0.5s"), 0.5] * 3,
    ],
)
def test_durations_are_seconds(steps):
    result = bf.filter_sequence(LINE, CART, FIX, np.arange(9), steps)
    assert result.means[-1, 1] == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("step", [np.timedelta64(5 * 10**8, "ns"), pd.Timedelta("0.5s")])
def test_a_duration_lends_no_unit_to_the_numbers_beside_it(step):
    drive = bf.Unicycle(0, 0, dt=step)
    for move in drive(2, 0), drive(2, 0, step), drive([2, 0, step]), drive(2, 0, dt=step):
        assert_allclose(bf.Gaussian([0, 0, 0], 1).predict(move).mean, [1, 0, 0])


# Clocks in Berlin go forward an hour within these.
STAMPS = pd.date_range("2024-03-31 00:59:58", periods=9, freq="500ms", tz="UTC")
BERLIN = STAMPS.tz_convert("Europe/Berlin")
NAIVE = STAMPS.tz_localize(None)


@pytest.mark.parametrize(
    "stamps",
    [BERLIN, BERLIN.to_pydatetime(), NAIVE.as_unit("ns").to_numpy(), (NAIVE - NAIVE[0]).to_numpy()],
)
def test_a_timeline_takes_dates_and_durations(stamps):
    line = bf.Timeline(LINE, CART, stamps[0], window=dt.timedelta(seconds=2))
    for step in 0, 1, 2, 4, 3, 5, 6, 8, 7:
        line.innovate(stamps[step], FIX(step))
    assert_allclose(pickle.loads(pickle.dumps(line)).at(line.time).mean, [8, 2], atol=1e-3)
    with pytest.raises(ValueError, match="too old"):
        line.at(stamps[3])


def test_times_that_cannot_be_compared_are_refused():
    for start, stamp in (0, NAIVE[0]), (NAIVE[0], 1), (NAIVE[0], BERLIN[0]), (NAIVE[0], pd.NaT):
        with pytest.raises(ValueError, match="time must be"):
            bf.Timeline(LINE, CART, start).at(stamp)
    for dates in NAIVE, BERLIN:
        with pytest.raises(ValueError, match=r"controls.*take differences"):
            bf.filter_sequence(LINE, CART, FIX, np.arange(9), dates)


def test_na_is_missing():
    both = bf.LinearSensor(np.eye(2), 100)
    zs = pd.DataFrame({"x": [2, None], "y": [None, 4.5]}).convert_dtypes()
    for rows in zs, zs.to_numpy().tolist():
        assert_allclose(bf.filter_sequence(LINE, None, both, rows).means, [[1, 0], [1, 2.25]])
    assert_allclose(LINE.innovate(both([2, pd.NA])).innovate(FIX(pd.NA)).mean, [1, 0])
    colour = bf.CategoricalFeature(["red", pd.NA, "blue"], ["ill", "ill", "well"])
    assert colour.categories == ("blue", "red")
    size = bf.GaussianFeature([1, 2, pd.NA, 5, 7], ["ill"] * 3 + ["well"] * 2)
    assert PRIOR.innovate(colour(pd.NA)).innovate(size(pd.NA))["ill"] == pytest.approx(0.01)


def read_only_view(array):
    view = array[:]
    view.flags.writeable = False
    return view


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda a: (a,), lambda held: held[0]),
        (lambda a: {"at": [(a,)]}, lambda held: held["at"][0][0]),
        (lambda a: OrderedDict(at=a), lambda held: held["at"]),
        (namedtuple("Beacon", "at"), lambda held: held.at),
        (lambda a: pd.Series(a, copy=False), pd.Series.to_numpy),
        (read_only_view, np.asarray),
    ],
)
def test_a_reused_buffer_does_not_spoil_a_replay(pack, unpack):
    sensor, buffer = bf.Sensor(lambda x, held: x[0] - unpack(held)[0], 1), np.zeros(1)
    line = bf.Timeline(bf.Gaussian([0], 1), lambda dt: bf.LinearMotion(1, 0)(), 0)
    for time, beacon in (2, 10), (1, 20):
        buffer[0] = beacon
        line.innovate(time, sensor(3 - beacon, pack(buffer)))
    assert line.belief.mean[0] == pytest.approx(2)


@pytest.mark.parametrize("convert", [lambda b: b, lambda b: bf.Particles.from_belief(b, 100)])
def test_a_state_that_is_labelled_in_two_orders_is_refused(convert):
    names = ["x", "v"]
    cart = bf.LinearMotion(pd.DataFrame([[1, 1], [0, 1]], names, names), 0, control=[0, 1])
    gps = bf.LinearSensor(pd.DataFrame({"x": [1], "v": [0]}), 1)
    swapped_gps = bf.LinearSensor(pd.DataFrame({"v": [0], "x": [1]}), 1)
    prior = convert(bf.Gaussian(pd.Series({"x": 0, "v": 2}), 0))
    assert_allclose(prior.predict(cart(1)).innovate(gps(2)).mean, [2, 3])

    swapped, unlabelled = convert(bf.Gaussian(pd.Series({"v": 2, "x": 0}), 1)), convert(LINE)
    for mistake in (
        lambda: swapped.predict(cart(1)),
        lambda: swapped.innovate(gps(2)),
        lambda: unlabelled.predict(cart.with_cov(1)()).innovate(swapped_gps(2)),
        lambda: bf.filter_sequence(unlabelled, cart, swapped_gps, [2, 4]),
    ):
        with pytest.raises(ValueError, match="one order"):
            mistake()
