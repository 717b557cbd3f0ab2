"""Expectations, on runs whose every estimate is written down here."""

import numpy as np
import pytest

from bayesfilter.robot import Status
from bayesfilter_sim import FilterFrame, Run, Trace, run_scenario
from bayesfilter_sim.frames import Peak
from bayesfilter_sim.metrics import bands


@pytest.fixture
def judge(scenario, room):
    """The verdicts when filter f is off by `errors` metres at 1, 2, 3... s, and g by 1 m."""

    def verdicts(errors, faults=(), headings=0.0, status=Status.LOCALIZED, early=False, **expect):
        filters = {name: {"type": "extended"} for name in "fg"}
        filters["f"]["expect"] = expect
        tables = {"sensors": {}, "faults": list(faults), "rate": 1, "duration": len(errors)}
        run = Run(scenario(world=room, filters=filters, **tables))
        trace = Trace(run)
        for frame, error, turn in zip(run, errors, np.resize(headings, len(errors)), strict=True):
            estimates = {
                "f": frame.truth + np.array([0, error, turn]),
                "g": frame.truth + np.eye(3)[0],
            }
            states = {
                name: FilterFrame(state, np.eye(3), status, (Peak(state, 1.0),))
                for name, state in estimates.items()
            }
            trace.add(frame._replace(filters=states))
        if early:
            return {key for _, key in trace.result().settled}
        return {verdict.key: verdict for verdict in trace.result().verdicts}

    return verdicts


def test_errors(judge):
    limits = {"rmse": 3.6, "max_error": 3.9, "final_error": 4.1, "heading_error": 0.05}
    found = judge([9, 3, 4], headings=2 * np.pi - 0.1, after=2, **limits)
    assert [found[key].value for key in limits] == pytest.approx([12.5**0.5, 4, 4, 0.1])
    assert [found[key].passed for key in limits] == [True, False, True, False]


def test_a_limit_of_zero_is_still_an_expectation(judge):
    assert not judge([1], rmse=0)["rmse"].passed


def test_converged_means_right_and_staying_so(judge):
    def seconds(errors, **options):
        return judge(errors, converge_within=4, **options)["converge_within"]

    assert seconds([2, 0.4, 0.6, 0.4, 0.4]).value == 4
    assert seconds([0] * 4, headings=[0, np.radians(16), np.radians(14), 0]).value == 3
    assert seconds([2, 0, 9, 9], faults=[{"type": "kidnap", "at": 3}]).value == 2
    never = seconds([0, 0, 0.6])
    assert (never.measured, never.passed) == ("never", False)


@pytest.mark.parametrize(
    ("faults", "errors", "seconds"),
    [
        ([{"type": "kidnap", "at": 2}], [0, 9, 9, 0, 0, 0, 0, 0], 2),
        ([{"type": "kidnap", "at": 2}], [0, 9, 0, 0, 0, 9, 0, 0], 5),
        ([{"type": "kidnap", "at": t} for t in (1, 5)], [9, 0, 0, 0, 9, 9, 9, 0], 3),
        ([{"type": "kidnap", "at": t} for t in (1, 5)], [9, 9, 9, 9, 9, 0, 0, 0], None),
        ([{"type": "kidnap", "at": t} for t in (1, 2)], [9, 9, 0, 0, 0, 0, 0, 0], 1),
        ([{"type": "slip", "at": 2, "until": 6}], [0, 9, 9, 9, 9, 9, 0, 0], 1),
        ([], [0] * 8, None),
        ([{"type": "slip", "at": 5, "until": 99}], [0, 0, 0, 0, 9, 0, 0, 0], 1),
        (
            [{"type": "kidnap", "at": 1}, {"type": "slip", "at": 5, "until": 99}],
            [9, 0, 0, 0, 9, 9, 9, 9],
            None,
        ),
        (
            [{"type": "kidnap", "at": 1}, {"type": "denied", "at": 4, "region": {"x": [0, 12]}}],
            [9, 0, 0, 9, 9, 9, 0, 0],
            3,
        ),
    ],
)
def test_recovery_is_the_slowest_after_any_fault(faults, errors, seconds, judge):
    verdict = judge(errors, faults, recover_within=2)["recover_within"]
    assert verdict.value == seconds
    assert verdict.passed == (seconds is not None and seconds <= 2)


@pytest.mark.parametrize(
    ("errors", "settled"),
    [
        ([0, 0, 0], {"converge_within"}),
        ([0, 0, 9, 9, 9], {"converge_within", "max_error"}),
        ([0, 0, 9, 9, 9, 9], {"converge_within", "max_error", "recover_within"}),
        ([0, 0, 9, 9, 9, 9, 0], {"converge_within", "max_error", "recover_within"}),
    ],
)
def test_only_what_later_steps_cannot_change_is_settled(errors, settled, judge):
    limits = {"converge_within": 2, "recover_within": 2, "max_error": 1, "final_error": 1}
    assert judge(errors, [{"type": "kidnap", "at": 3}], early=True, rmse=1, **limits) == settled


def test_recovery_is_open_while_a_fault_may_yet_end(judge):
    faults = [{"type": "slip", "at": 1, "until": 99}]
    assert not judge([9] * 6, faults, early=True, recover_within=2)


def test_recovery_needs_true_poses_after_each_fault(scenario, room):
    expect = {"converge_within": 2, "recover_within": 2}
    filters = {"f": {"type": "extended", "expect": expect}}
    faults = [{"type": "outage", "at": 4, "until": 5}, {"type": "outage", "at": 8}]
    run = Run(scenario(world=room, sensors={}, filters=filters, faults=faults, rate=1, duration=9))
    trace = Trace(run)
    for frame in run:
        state = {"f": FilterFrame(frame.truth, np.eye(3), Status.LOCALIZED)}
        trace.add(frame._replace(filters=state, truth=frame.truth if 3 <= frame.time < 8 else None))
    converge, recover = trace.result().verdicts
    assert (converge.value, converge.passed) == (3, False)
    assert (recover.measured, recover.passed) == ("no true pose after the fault at 8 s", False)


LENIENT = {
    **dict.fromkeys(["rmse", "max_error", "final_error", "converge_within", "recover_within"], 99),
    **dict.fromkeys(["lost", "falsely_localized", "heading_error", "places"], 1),
    "localized": 0,
}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("fails", [[], list(LENIENT)])
@pytest.mark.parametrize(("error", "heading"), [(np.nan, 0), (np.inf, 0), (0, np.nan)])
def test_a_filter_that_ends_as_nan_passes_nothing(judge, error, heading, fails):
    faults = [{"type": "kidnap", "at": 2}]
    assert all(verdict.passed for verdict in judge([0, 0, 0], faults, **LENIENT).values())
    found = judge([0, error, error], faults, [0, heading, heading], fails=fails, **LENIENT)
    assert {(verdict.measured, verdict.passed) for verdict in found.values()} == {
        ("not a number, first at 2 s", False)
    }


def test_a_step_of_nan_is_wrong_and_lost(judge):
    limits = {"converge_within": 9, "localized": 1, "lost": 0, "falsely_localized": 0}
    found = judge([0, np.nan, 0, 0], **limits)
    assert [found[key].value for key in limits] == [3, 0.75, 0.25, 0.25]


def test_converging_is_open_until_its_time_is_up(judge):
    assert not judge([9, 9], early=True, converge_within=2, lost=0)
    assert not judge([0, 0, 0], early=True, converge_within=2)
    found = judge([9] * 3, status=Status.LOST, early=True, converge_within=2, lost=0)
    assert found == {"converge_within", "lost"}


def test_status_and_places(judge):
    found = judge(
        [0, 0, 0, 1], status=Status.LOCALIZED, localized=1, falsely_localized=0.2, places=1
    )
    assert (found["localized"].passed, found["falsely_localized"].value) == (True, 0.25)
    assert found["places"].measured == "1, none of them right"
    assert not judge([1], status=Status.LOST, lost=0.5)["lost"].passed
    assert judge([1], status=Status.AMBIGUOUS, lost=0)["lost"].passed
    unsure = judge([1], status=Status.AMBIGUOUS, localized=0.5, falsely_localized=0)
    assert (unsure["localized"].passed, unsure["falsely_localized"].passed) == (False, True)


def test_beating_another_filter_and_failing_on_purpose(judge):
    assert judge([0.9], beats="g")["beats"].passed
    assert not judge([1.1], beats="g")["beats"].passed
    assert judge([2], rmse=1, fails=["rmse"])["rmse"].passed
    assert not judge([0], rmse=1, fails=["rmse"])["rmse"].passed
    assert not judge([2], rmse=1, after=5, fails=["rmse"])["rmse"].passed


def test_nees_with_a_band_of_ones_own(judge):
    verdict = judge([3, 3], nees=[0.5, 2])["nees"]
    assert (verdict.value, verdict.measured) == (pytest.approx(3), "3, overconfident")


@pytest.mark.parametrize("correlation", [0, 0.9, 0.98])
def test_the_nees_band_holds_an_honest_filter_however_long_its_errors_last(correlation):
    from scipy.signal import lfilter

    draws = np.random.default_rng(0).standard_normal((300, 900, 2))
    runs = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], draws, axis=1)[:, 300:]
    assert sum(bool(bands.of_nees(errors).finding) for errors in runs) <= 3
    assert sum(bands.of_nees(3 * errors).finding == bands.OVER for errors in runs) >= 290


@pytest.mark.parametrize(
    ("source", "key", "true", "assumed", "finding"),
    [
        ("gps", "std", 0.05, 0.01, "overconfident"),
        ("gps", "std", 0.05, 0.5, "underconfident"),
        ("compass", "std", 0.1, 0.02, "overconfident"),
        ("odometry", "travel", 0.2, 0.02, "overconfident"),
        ("odometry", "turn", 0.3, 0.05, "overconfident"),
        ("odometry", "veer", 0.1, 0.01, "overconfident"),
        ("gps", "std", 0.05, 0.05, None),
    ],
)
def test_the_diagnosis_names_the_one_source_at_fault(
    source, key, true, assumed, finding, scenario, room
):
    sensors = {"gps": {"type": "position"}, "compass": {"type": "compass"}}
    loaded = scenario(world=room, sensors=sensors, filters={"f": {"type": "extended"}})
    table = source if source == "odometry" else f"sensors.{source}"
    values = {f"{table}.noise.{key}": true, f"{table}.assumed.{key}": assumed}
    found = run_scenario(loaded.with_values(values)).diagnoses
    assert [(each.finding, *each.fit[:3]) for each in found] == (
        [(finding, source, key, assumed)] if finding else []
    )
    assert [each.fit.fitted for each in found] == pytest.approx([true] * len(found), rel=0.2)
