"""The report as a page: one HTML file with no script, which loads nothing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import get_args

from engine.core.events import WorkloadAudited
from engine.core.files import require_replaceable
from engine.core.outcomes import Fate, Outcome
from engine.core.paths import ASSETS
from engine.core.text import counted
from engine.report import tables
from engine.report.across import plots_across
from engine.report.instances import plots_of_instances
from engine.report.markup import Markup, aside, tag
from engine.report.rows import VERDICTS, Row, entry_row, winner_rows
from engine.report.summary import summary
from engine.session.leaderboard import Leaderboard

Steps = Sequence[tuple[str, str]]  # each in words, with its shell command if it has one
_MARK = '<meta name="generator" content="CK Workbench">'
_HEAD = Markup(
    f'<meta charset="utf-8">{_MARK}<meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)
_MOST_NOTES = 50


@dataclass(frozen=True)
class _Subject:
    """What a report is of."""

    name: str
    about: str  # the GPU and the AITER
    rows: Sequence[Row]
    boards: Sequence[Leaderboard]
    of_workload: bool = False
    notices: Sequence[str] = ()
    notes: Sequence[str] = ()
    steps: Mapping[str, Steps] = field(default_factory=dict)
    remark: str = ""  # ends the summary


def require_report(path: Path) -> None:
    """Refuse to write a report over any other kind of file."""
    require_replaceable(path, "a report from this program", rb"(?s).{0,200}" + re.escape(_MARK).encode())


def sweep_report(boards: Sequence[Leaderboard]) -> bytes:
    """The report of plain sweeps: each problem's winner against its baseline."""
    rows = [row for board in boards for row in winner_rows(board)]
    name = f"{', '.join(board.op.name for board in boards)}: {counted(len(rows), 'problem')}"
    places = (f"{board.setup.target}{f' with {board.aiter}' * board.aiter.startswith('AITER')}" for board in boards)
    return _page(_Subject(name, "; ".join(dict.fromkeys(places)), rows, boards))


def workload_report(
    audit: WorkloadAudited,
    outcomes: Sequence[Outcome],
    boards: Mapping[str, Leaderboard],
    steps: Mapping[str, Steps],
    notes: Sequence[str],
    notices: Sequence[str] = (),
    remark: str = "",
) -> bytes:
    """The report of a workload: what its bundle does for each entry. `steps` are by their heading."""
    rows = [entry_row(each, boards.get(each.audited.entry.op)) for each in outcomes]
    rows.sort(key=lambda row: (row.verdict != "written", row.board is None, -(row.outcome.audited.share or 0)))
    name, told = audit.workload.name or "Workload", ((*audit.notices, *notices), (*audit.workload.notices, *notes))
    return _page(_Subject(name, audit.about, rows, list(boards.values()), True, *told, steps, remark))


def _page(subject: _Subject) -> bytes:
    sections = {title: content for title, content in _sections(subject).items() if content}
    body = [
        tag("section", tag("h2", title), *content, id=f"part-{at}")
        for at, (title, content) in enumerate(sections.items())
    ]
    links = tag("nav", *(tag("a", title, href=f"#part-{at}") for at, title in enumerate(sections)))
    how = {"gpu": "measured on the GPU", "emulator": "emulated: outputs are checked, times are estimates"}
    devices = dict.fromkeys(how[board.setup.device] for board in subject.boards) or ["nothing is swept yet"]
    about = tag("p", " · ".join((subject.about, *devices)))
    header = tag(
        "header", tag("p", "CK Workbench tuning report", kind="eyebrow"), tag("h1", subject.name), about, links
    )
    verdicts = get_args(Fate) if subject.of_workload else VERDICTS
    remark = [aside(subject.remark)] * bool(subject.remark)
    top = tag("section", *summary(subject.rows, verdicts, subject.of_workload, subject.notices), *remark)
    footer = tag("footer", f"Written by CK Workbench on {datetime.now(timezone.utc):%Y-%m-%d at %H:%M} UTC")
    style = Markup((ASSETS / "report.css").read_text(encoding="utf-8"))
    head = tag("head", _HEAD, tag("title", f"{subject.name}: tuning report"), tag("style", style))
    page = tag("html", head, tag("body", tag("main", header, top, *body, footer)), lang="en")
    return f"<!doctype html>\n{page}\n".encode(errors="backslashreplace")


def _sections(subject: _Subject) -> dict[str, list[Markup]]:
    rows, of_workload = subject.rows, subject.of_workload
    has_layers = of_workload or any(row.entry.calls for row in rows)
    measured = all(board.setup.source == "measured" for board in subject.boards)
    across, plots = plots_across(rows)
    return {
        "Time by layer": tables.layers(rows, "with the bundle" if of_workload else "with the winners") * has_layers,
        across: plots,
        "Entries against the baseline" if of_workload else "Winners against the baseline": tables.winners(
            rows, of_workload
        ),
        "Not written, and why" if of_workload else "No winner, and why": tables.gaps(rows),
        "Failed candidates": tables.failures(subject.boards),
        "Latency per instance": plots_of_instances(rows, of_workload),
        **{title: _steps(steps) for title, steps in subject.steps.items()},
        f"What it was {'measured' if measured else 'swept'} on": tables.setups(subject.boards, rows),
        "Notes": _notes(subject.notes),
    }


def _steps(steps: Steps) -> list[Markup]:
    items = [tag("li", text, tag("pre", command) if command else "") for text, command in steps]
    return [tag("ol", *items)] if len(steps) > 1 else [tag("p", text) for text, _ in steps]


def _notes(lines: Sequence[str]) -> list[Markup]:
    listed = tag("ul", *(tag("li", each) for each in lines[:_MOST_NOTES]), kind="notes")
    rest = aside(f"{counted(len(lines) - _MOST_NOTES, 'further note')} left out.")
    return [listed] * bool(lines) + [rest] * (len(lines) > _MOST_NOTES)
