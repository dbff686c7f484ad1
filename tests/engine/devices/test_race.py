import json
import math
import random

import pytest

from engine.core.paths import ROOT
from engine.devices.race import ENOUGH, Race, summarise


def run(times, *, noise=0.0, outliers=0.0, slowdown=lambda entrant, busy_us: 1.0, seed=0, **options):
    """Race kernels of these true times, and return the race and how many calls it made."""
    chance, race, busy, calls = random.Random(seed), Race(len(times), **options), 0.0, 0
    while bursts := race.next_round():
        taken, busy = [], 0.0 if race.rest_s else busy
        for entrant, count in bursts:
            burst = []
            for _ in range(count):
                us = times[entrant](chance) if callable(times[entrant]) else times[entrant] * chance.gauss(1, noise)
                burst.append(us * slowdown(entrant, busy) * (4 if chance.random() < outliers else 1))
                busy += burst[-1]
            taken.append((entrant, burst))
            calls += count
        race.record(taken)
    return race, calls


def winner(race):
    return min(range(len(race.samples)), key=lambda each: race.rank_us(each) or summarise(race.reported(each))[0])


def field(seed):
    chance = random.Random(seed)
    return [10 * (1 + chance.expovariate(1)) for _ in range(100)]


def test_summary_leaves_out_outliers_as_aiter_does():
    assert summarise([10.0, 11.0, 12.0, 11.0, 11.0, 90.0])[0] == pytest.approx(11.0)
    assert summarise([7.0]) == (7.0, 0.0)


@pytest.mark.parametrize("seed", range(25))
def test_finds_the_winner_through_noise_outliers_and_drift_with_a_sixth_of_the_calls(seed):
    times = field(seed)
    race, calls = run(times, noise=0.02, outliers=0.02, slowdown=lambda _, busy: 1 + busy / 1e6, seed=seed)
    assert times[winner(race)] <= 1.01 * min(times)
    assert calls < 101 * len(times) / 6


def test_one_outlier_does_not_drop_the_best():
    race = Race(2)
    assert race.next_round() == [(0, 2), (1, 2)]
    race.record([(0, [10.0, 80.0]), (1, [12.0, 12.0])])
    assert {entrant for entrant, _ in race.next_round()} == {0, 1}


def test_a_clear_loser_goes_after_one_sample_unless_it_is_kept():
    race, _ = run([10, 30, 30], kept={2})
    assert len(race.samples[0]) >= 101
    assert len(race.samples[1]) == 1
    assert ENOUGH <= len(race.samples[2]) < 101


def test_a_faster_vendor_library_does_not_end_the_race():
    race, _ = run([5, 10, 10.05], noise=0.01, unranked={0})
    assert min(map(len, race.samples[1:])) >= 101


def test_a_long_kernel_that_fades_at_the_power_limit_loses():
    race, _ = run([300, 295], slowdown=lambda entrant, busy: 1.15 if entrant and busy > 150_000 else 1.0)
    assert winner(race) == 0


def test_a_long_race_reports_the_first_calls_and_ranks_by_them_all():
    race, _ = run([300, 299], slowdown=lambda entrant, busy: (1.08 + entrant / 25) if busy > 100_000 else 1.0)
    assert [summarise(race.reported(each))[0] for each in (0, 1)] == [300, 299]
    assert race.rank_us(0) == 300
    assert race.rank_us(1) > 305


def test_a_winner_whose_clock_fell_is_timed_again_on_a_rested_gpu():
    race, _ = run([650, 655, 700], slowdown=lambda _, busy: 1.12 if busy > 70_000 else 1.0)
    assert [summarise(race.reported(each))[0] for each in (0, 1)] == [650, 655]
    assert (winner(race), race.rank_us(0)) == (0, 650)


def test_a_loser_timed_before_the_clock_fell_does_not_end_up_ahead():
    race, _ = run([300, 322], slowdown=lambda _, busy: 1.2 if busy > 8_000 else 1.0)
    assert winner(race) == 0


@pytest.mark.parametrize("seed", range(5))
def test_on_samples_recorded_on_an_h100(seed):
    for recorded in json.loads((ROOT / "tests/data/h100_samples.json").read_text()).values():
        race, _ = run([lambda chance, pool=pool: chance.choice(pool) for pool in recorded], seed=seed)
        means = [summarise(pool)[0] for pool in recorded]
        assert means[winner(race)] <= 1.01 * min(means)


NO_TIMES = [0.0, -3.0, math.nan, math.inf]


@pytest.mark.parametrize("reading", NO_TIMES)
@pytest.mark.parametrize("entrant", range(3))
@pytest.mark.parametrize("scale", [1, 100])
def test_a_reading_that_is_no_time_is_left_out_wherever_it_falls(reading, entrant, scale):
    true = [20.0 * scale, 21.0 * scale, 30.0 * scale]
    for spoilt in ({0}, {1}, {0, 1}, {3}, {9}, set(range(1, 10_000, 2))):
        calls, times = iter(range(10_000)), list(true)
        times[entrant] = lambda _: reading if next(calls) in spoilt else true[entrant]  # noqa: B023
        race, _ = run(times, kept={2})
        assert winner(race) == 0 and len(race.reported(0)) >= ENOUGH <= len(race.reported(2))
        assert [set(race.reported(each)) for each in range(3)] == [{us} for us in true]


@pytest.mark.parametrize("reading", NO_TIMES)
@pytest.mark.parametrize("us", [9.0, 900.0])
def test_an_entrant_that_never_gives_a_time_is_given_up_and_does_not_win(reading, us):
    race, _ = run([lambda _: reading, us], kept={0})
    assert (winner(race), race.reported(0)) == (1, [])
    assert run([lambda _: reading])[0].reported(0) == []
