"""What the window asks of the engine beside sweeps, with real workers."""

from dataclasses import replace

import pytest

from engine.core import commands, events
from tests.support.sweeps import EMULATED, SMALL, serve


@pytest.fixture(scope="module")
def heard():
    def inspect(board):
        return commands.Inspect(board.row(SMALL).result.artefact)

    estimate = commands.EstimateCost((SMALL,), EMULATED, number=7)
    elsewhere = replace(estimate, options=replace(EMULATED, device="gpu"))
    return serve(estimate, commands.Sweep((SMALL,), EMULATED), estimate, elsewhere, inspect, commands.Inspect("0123"))[
        1
    ]


def test_a_forecast_knows_what_was_built_and_what_the_session_has(heard):
    before, after, none = (event for event in heard if isinstance(event, events.Forecast))
    assert (before.number, before.builds, before.candidates) == (7, 2, 2)
    assert (after.built_before, after.candidates) == (2, 0)
    assert 0 < after.seconds < 10
    assert "finds no GPU" in none.error


def test_a_worker_reads_a_kernels_code(heard):
    assert heard[-2].facts.kernels[0].vgprs > 0
    assert heard[-1] == events.Inspected("0123", None)
