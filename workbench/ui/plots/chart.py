"""The contents of a plot as plain data, apart from how it is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from engine.core.model import Candidate, Problem
from engine.core.workload import Audited
from workbench.ui.plots.marks import Mark
from workbench.ui.support.candidates import CandidateView

CELL = "cell"  # a mark with this symbol fills the unit square around its point


@dataclass(slots=True)
class Point:
    """One symbol or cell, with the shape and the candidate that it stands for."""

    x: float
    y: float | None  # None for one with no figure, which goes in a lane at the top
    mark: Mark
    problem: Problem | None = None
    view: CandidateView | None = None
    note: str = ""  # what hovering tells, beside what is known of the candidate
    spread: float = 0.0  # of y, each way
    text: str = ""  # for a cell that has room for it

    @property
    def candidate(self) -> Candidate | None:
        return self.view.candidate if self.view else None


@dataclass(frozen=True)
class Axis:
    """An axis's title, scale and ticks."""

    title: str = ""
    log: bool = False
    ticks: Sequence[tuple[float, str]] | None = None  # None for round numbers
    span: tuple[float, float] | None = None  # None fits what is plotted
    suffix: str = ""  # of each round number
    from_zero: bool = True  # when it is linear
    slanted: bool = False  # for an x axis whose labels are wider than its columns


@dataclass(frozen=True)
class Line:
    """A polyline in the plot's coordinates."""

    corners: Sequence[tuple[float, float]]
    color: str
    weight: float = 1.4
    dashed: bool = False
    label: str = ""  # written along its first stretch
    shaded: bool = False  # the area below it


@dataclass(frozen=True)
class Level:
    """A horizontal reference line, such as the latency of what AITER runs today."""

    y: float
    label: str
    color: str = "text"
    dashes: tuple[float, ...] = (5, 3)
    in_view: bool = True  # else the axis is not stretched to reach it


@dataclass(frozen=True)
class Band:
    """A shaded range of one axis, behind the points."""

    low: float
    high: float
    color: str
    alpha: int = 255
    upright: bool = True  # it is a stretch of x


@dataclass(frozen=True)
class WinnerRange:
    """A range of x in which one instance wins, shown in a strip along the top."""

    low: float
    high: float
    color: str
    label: str
    measured: bool


@dataclass(frozen=True)
class Table:
    """Figures and parameters beside the plot, with a column for each of its columns."""

    headings: Sequence[tuple[str, str]]  # with their colours
    rows: Sequence[tuple[str, Sequence[str], bool]]  # a name, its cells, and whether it is a parameter


@dataclass(frozen=True)
class Bar:
    """A named share of a whole, with a value to show beside the name."""

    name: str
    value: str
    share: float
    tip: str


@dataclass(frozen=True)
class Bars:
    """Bars beside the plot, longest first."""

    title: str = ""
    rows: Sequence[Bar] = ()
    note: str = ""  # below them, or in their place
    tip: str = ""


class Segment(NamedTuple):
    """A stretch of a bar. It is hollow unless it was measured."""

    length: float  # as a share of the longest bar
    color: str
    measured: bool


@dataclass
class LayerRow:
    """One layer of a workload: its share of the time and, once it is swept, its time before and after."""

    name: str
    op: str
    entries: Sequence[Audited]  # heaviest first
    share: Sequence[Segment]
    percent: str
    bars: Sequence[Segment] = ()
    note: str = ""  # in place of the bars
    times: str = ""
    gain: str = ""
    gain_color: str = "text"
    tip: str = ""


@dataclass(frozen=True)
class Layers:
    """A workload's layers, heaviest first. They take the place of the plot."""

    rows: Sequence[LayerRow] = ()
    titles: tuple[str, str] = ("", "")  # of the shares and of the bars; the second is empty if there are none
    selected: int | None = None


@dataclass
class Chart:
    """Everything that one plot shows."""

    title: str = ""
    x: Axis = field(default_factory=Axis)
    y: Axis = field(default_factory=Axis)
    points: list[Point] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    levels: list[Level] = field(default_factory=list)
    bands: list[Band] = field(default_factory=list)
    winner_ranges: list[WinnerRange] = field(default_factory=list)
    legend: dict[Mark, str] = field(default_factory=dict)
    selected: Point | None = None
    table: Table | None = None
    bars: Bars | None = None
    layers: Layers | None = None
    summary: str = ""  # what the plot comes to, in a line below it
    caveat: str = ""
    empty_text: str = ""  # why it has no points
    offers: list[tuple[str, object]] = field(default_factory=list)  # the subjects that it could be of
    subject: object = None  # the one that it is of
    scroll: tuple[int, int, int] = (0, 0, 0)  # the first row shown, how many are, and how many there are


def columns_axis(title: str, labels: Sequence[str], least: int = 8, slanted: bool = False) -> Axis:
    """For points whose x counts columns from 0."""
    return Axis(title, ticks=list(enumerate(labels)), span=(-0.7, max(len(labels), least) - 0.3), slanted=slanted)
