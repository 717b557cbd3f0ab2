"""Seeded properties, at sizes on both sides of the vector width."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bayesfilter as bf

seeds, sizes = st.integers(0, 10**6), st.integers(1, 18)


def same(got, wanted, track=()):
    assert_allclose(got.means[track], wanted.means, atol=1e-6)
    assert_allclose(got.covs[track], wanted.covs, atol=1e-6)
    assert_allclose(np.asarray(got.log_evidence)[track], wanted.log_evidence, atol=1e-6)


@given(seed=seeds, n=sizes, m=sizes, rank=sizes)
def test_the_recursion_equals_the_joint_gaussian(problem, seed, n, m, rank):
    p = problem(seed, n, m, noise_rank=rank)
    belief, filtered = p.prior, bf.filter_sequence(p.prior, p.motion, p.sensor, p.zs, p.us)
    for t in range(len(p.zs)):
        belief = belief.predict(p.motion(p.us[t])).innovate(p.sensor(p.zs[t]))
        wanted = p.joint(p.zs[: t + 1], p.us[: t + 1])
        assert_allclose([belief.mean, filtered.means[t]], [wanted.means[t]] * 2, atol=1e-8)
        assert_allclose([belief.cov, filtered.covs[t]], [wanted.covs[t]] * 2, atol=1e-8)
    assert_allclose([belief.log_evidence, filtered.log_evidence], wanted.log_evidence, atol=1e-8)
    same(bf.smooth_sequence(p.prior, p.motion, p.sensor, p.zs, p.us), wanted)


@pytest.mark.parametrize("kind", [bf.Gaussian, bf.Unscented])
@given(seed=seeds, n=st.integers(1, 10), m=st.integers(1, 10))
def test_extended_and_unscented_agree_on_a_linear_model(problem, kind, seed, n, m):
    p = problem(seed, n, m)
    arguments = kind(p.x, p.P), *p.as_functions(), p.zs, p.us
    same(bf.smooth_sequence(*arguments), p.joint(p.zs, p.us))
    same(
        bf.filter_sequence(*arguments), bf.filter_sequence(p.prior, p.motion, p.sensor, p.zs, p.us)
    )


@given(seed=seeds, n=sizes, m=st.integers(1, 9), alike=st.integers(0, 12), own=st.integers(1, 12))
def test_many_tracks_equal_each_alone(problem, seed, n, m, alike, own):
    p = problem(seed, n, m, noise_rank=max(n - 1, 1))
    zs, us = p.zs + p.rng.normal(size=(alike + own, 6, m)), p.rng.normal(size=(alike + own, 6, 2))
    zs[alike:] = np.where(p.rng.random((own, 6, m)) < 0.3, np.nan, 1.5)
    priors = [bf.Gaussian(p.x + k, p.P * max(k - alike, 1)) for k in range(len(zs))]
    for run in (bf.filter_sequence, bf.smooth_sequence):
        together = run(priors, p.motion, p.sensor, zs, us)
        for track, prior in enumerate(priors):
            same(together, run(prior, p.motion, p.sensor, zs[track], us[track]), track)


@given(seed=seeds, n=st.integers(2, 9))
def test_tracks_abreast_keep_angles_and_vague_priors_as_each_alone(problem, seed, n):
    p = problem(seed, n, 2)
    motion = bf.LinearMotion(np.eye(n), np.arange(n) % 2, offset=np.ones(n))
    sensor = bf.LinearSensor(np.eye(2, n), [1e-4, 1])
    zs = np.where(p.rng.random((9, 6, 2)) < 0.3, np.nan, p.rng.uniform(-3, 3, (9, 6, 2)))
    priors = [bf.Gaussian(p.x, [1, *[10.0 ** (2 * k)] * (n - 1)], angles=[0]) for k in range(9)]
    for run in (bf.filter_sequence, bf.smooth_sequence):
        together = run(priors, motion, sensor, zs)
        for track, prior in enumerate(priors):
            same(together, run(prior, motion, sensor, zs[track]), track)


@given(seed=seeds, n=sizes)
def test_the_order_of_independent_readings_does_not_matter(problem, seed, n):
    p, q = problem(seed, n, 3), problem(seed + 1, n, 2)
    a, b = p.sensor(p.zs[0]), q.sensor(q.zs[0])
    one, other = p.prior.innovate(a).innovate(b), p.prior.innovate(b).innovate(a)
    assert_allclose(one.mean, other.mean, atol=1e-9)
    assert_allclose(one.cov, other.cov, atol=1e-9)
    assert one.log_evidence == pytest.approx(other.log_evidence)


@given(seed=seeds, n=sizes, m=sizes)
def test_units_change_nothing_and_covariances_stay_semidefinite(problem, seed, n, m):
    p = problem(seed, n, m, noise_rank=1)
    a, c = 10.0 ** p.rng.integers(-9, 10, n), 10.0 ** p.rng.integers(-9, 10, m)
    motion = bf.LinearMotion(p.F * a[:, None] / a, p.Q * np.outer(a, a), p.B * a[:, None], p.b * a)
    sensor = bf.LinearSensor(p.H * c[:, None] / a, p.R * np.outer(c, c), p.d * c)
    prior = bf.Gaussian(p.x * a, p.P * np.outer(a, a))
    result, wanted = bf.smooth_sequence(prior, motion, sensor, p.zs * c, p.us), p.joint(p.zs, p.us)
    covs = result.covs / np.outer(a, a)
    assert_allclose(result.means / a, wanted.means, atol=1e-7)
    assert_allclose(covs, wanted.covs, atol=1e-7)
    assert_array_equal(covs, covs.transpose(0, 2, 1))
    assert np.linalg.eigvalsh(covs).min() > -1e-12


@pytest.mark.parametrize("as_function", [False, True])
@given(seed=seeds, n=st.integers(2, 10))
@example(seed=1000, n=2)  # The reading leaves a spread far below the rounding of the prior's.
def test_a_perfect_sensor_may_repeat_itself_but_not_differ(problem, as_function, seed, n):
    p = problem(seed, n, 1)
    H, z = p.H[[0, 0]] * [[1], [3]], np.array([0.7, 2.1])
    sensor = bf.Sensor(H.dot, 0, lambda x: H) if as_function else bf.LinearSensor(H, 0)
    once = p.prior.innovate(bf.LinearSensor(p.H, 0)(0.7))
    twice = p.prior.innovate(sensor(z)).innovate(sensor(z))
    assert_allclose(twice.mean, once.mean, atol=1e-9)
    assert_allclose(twice.cov, once.cov, atol=1e-9)
    assert twice.log_evidence == pytest.approx(once.log_evidence)
    for belief, wrong in ((p.prior, [0.7, 2.2]), (once, 1.001 * z)):
        with pytest.raises(bf.ImpossibleReading):
            belief.innovate(sensor(wrong))


@given(seed=seeds, n=st.integers(2, 10))
def test_a_perfect_sensor_with_no_jacobian_may_repeat_itself(problem, seed, n):
    p = problem(seed, n, 1)
    reading = bf.Sensor(p.H.dot, 0)(0.7)
    once = p.prior.innovate(bf.LinearSensor(p.H, 0)(0.7))
    twice = p.prior.innovate(reading).innovate(reading)
    assert_allclose(twice.mean, once.mean, atol=1e-6)
    assert_allclose(twice.cov, once.cov, atol=1e-6)
