"""Each entry's fate, the gain, and the report that tells them."""

from dataclasses import replace

import pytest

from engine.core.events import Edited, OpFailed, Recorded
from engine.core.model import Status
from engine.core.workload import Entry
from engine.ops.bf16.table import TORCH
from engine.report.gains import gain_of
from tests.engine.bundle.conftest import ENTRIES, WINS
from tests.support.bf16_sweeps import gemm, swept, times
from tests.support.bundles import bundle, recorded
from tests.support.pages import Page


def fates(bundled):
    return [each.fate for each in bundled.outcomes]


def test_the_gain_is_weighted_by_calls_and_takes_no_time_from_the_trace(recorder, tmp_path):
    bundled = bundle(recorder, tmp_path / "out")
    told = [(each.fate, each.today, each.before_us, each.after_us) for each in bundled.outcomes]
    assert told == [("written", "torch", 20, 10), ("kept", "torch", 20, 20)]
    assert gain_of(bundled.outcomes).ratio == pytest.approx((3 * 20 + 20) / (3 * 10 + 20))
    text = Page(tmp_path / "out/report.html").text
    assert "1.60×measured speed-up" in text and "80.00 µs today and 50.00 µs" in text and "≈" not in text


@pytest.mark.parametrize("change", [{"reason": "timed while another process was using the GPU"}, {"gpu": "1"}])
def test_no_gain_is_claimed_over_a_baseline_that_was_not_timed_alike(recorder, tmp_path, change):
    torch = recorder.board_of().results(WINS)[TORCH]
    recorder.record(Recorded((replace(torch, **change),)))
    outcome = bundle(recorder, tmp_path / "out", force=True).outcomes[0]
    assert (outcome.fate, outcome.before_us, outcome.source) == ("written", None, None)


def test_an_estimate_takes_no_part_in_a_measured_gain(recorder, tmp_path):
    measured, other = bundle(recorder, tmp_path / "out", preview=True).outcomes
    estimated = replace(other, before_us=900.0, source="estimated")
    assert str(gain_of([estimated, measured])) == "2.00× measured, weighted by calls"
    assert str(gain_of([estimated])) == "45.00× estimated, weighted by calls"


def test_entries_that_were_not_written_say_why(aiter, tmp_path):
    wrong, unreached = gemm(16, n=512), gemm(16, n=768)
    entries = *ENTRIES[:1], Entry("bf16", (wrong,)), Entry("bf16", (unreached,)), Entry("conv", (), unsupported="no op")

    def time(candidate, size):
        return Status.WRONG if size.shape[1] == 512 else times()(candidate, size)

    recorder = recorded(aiter, entries, swept(aiter, [WINS, wrong], time))
    recorder.record(Edited(WINS, None, True))
    bundled = bundle(recorder, tmp_path / "out")
    assert fates(bundled) == ["held back", "failed", "held back", "unsupported"]
    assert bundled.files == ("env.sh", "report.html", "session.ckw") and bundled.undo == ()
    text = Page(tmp_path / "out/report.html").text
    assert all(each.reason and each.reason in text for each in bundled.outcomes)
    recorder.record(OpFailed("bf16", "the GPU fell over"))
    assert bundle(recorder, tmp_path / "out").outcomes[2].reason == "the GPU fell over"


@pytest.mark.parametrize("change", [{"aiter": "0.9"}, {"device": "emulator"}])
def test_results_from_another_aiter_or_device_are_not_deployed(recorder, tmp_path, change):
    recorder.record(replace(recorder.boards.audit, **change))
    assert fates(bundle(recorder, tmp_path / "out", preview=True)) == ["held back"] * 2


def test_a_shipped_table_that_cannot_be_read_fails_its_op_and_the_bundle_is_still_written(recorder, tmp_path):
    recorder.record(replace(recorder.boards.audit, shipped={"bf16": {"bf16_tuned_gemm.csv": "no,table\n"}}))
    bundled = bundle(recorder, tmp_path / "out")
    assert fates(bundled) == ["failed"] * 2 and "bf16_tuned_gemm.csv, line 1" in bundled.outcomes[0].reason


def test_the_users_text_stays_text_and_the_report_loads_nothing(aiter, tmp_path):
    text = '</title><script src="x"></script><img onerror=y> & $(true)'
    entries = replace(ENTRIES[0], layer=text), Entry(text, (), unsupported=text)
    bundle(recorded(aiter, entries, swept(aiter, [WINS]), name=text), tmp_path / "out")
    page = Page(tmp_path / "out/report.html")
    assert page.text.count(text) >= 5 and page.is_inert
    assert "true" not in (tmp_path / "out/env.sh").read_text()


def test_an_alternative_key_counts_for_its_part_of_the_calls(recorder, tmp_path):
    wins, other = bundle(recorder, tmp_path / "out", preview=True).outcomes
    half = replace(wins, audited=replace(wins.audited, entry=replace(wins.audited.entry, chance=0.5)))
    assert gain_of([half, other]).ratio == pytest.approx((1.5 * 20 + 20) / (1.5 * 10 + 20))
