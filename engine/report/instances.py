"""The report's plots of latency per instance: every sound candidate of a problem, fastest first."""

from collections.abc import Iterator, Sequence

from engine.core.model import Problem, Result, Status
from engine.core.text import counted
from engine.core.trust import is_time
from engine.report.fates import kernel_in_words
from engine.report.figures import evenly, time_text
from engine.report.markup import Markup, aside, tag
from engine.report.rows import Row
from engine.report.svg import Plot, Scale, legend
from engine.session.leaderboard import Leaderboard
from engine.tables.public_op import pro_rata_mark

_OPEN, _MOST_PROBLEMS, _MOST_POINTS, _LISTED = 6, 24, 64, 3


def plots_of_instances(rows: Sequence[Row], of_workload: bool) -> list[Markup]:
    """Of too many problems, those of a workload's first rows, or some from all over a plain list."""
    raced = [(row, row.board, each) for row in rows if row.board for each in row.entry.problems]
    raced = [
        (row, board, each) for row, board, each in raced if sum(bool(r.us) for r in board.results(each).values()) > 1
    ]
    chosen = raced[:_MOST_PROBLEMS] if of_workload else evenly(raced, _MOST_PROBLEMS)
    if not (cards := list(filter(None, (_card(*each, of_workload) for each in chosen)))):
        return []
    key = legend([("hue0", "a correct candidate"), ("chosen", "the chosen one"), ("before", "baseline or library")])
    content = [tag("p", key), tag("div", *cards[:_OPEN], kind="cards")]
    if rest := cards[_OPEN:]:
        more = tag("summary", counted(len(rest), "more problem"))
        content.append(tag("details", more, tag("div", *rest, kind="cards")))
    if len(chosen) < len(raced):
        which = "from the top of the table" if of_workload else "chosen evenly from the list"
        content.append(aside(f"Of {len(raced):,} problems with several candidates, {len(cards)} {which} are plotted."))
    if any(len(board.results(each)) > _MOST_POINTS for _, board, each in chosen):
        content.append(aside(f"A plot draws at most {_MOST_POINTS} candidates, from the fastest to the slowest."))
    return content


def _card(row: Row, board: Leaderboard, problem: Problem, named: bool) -> Markup | None:
    field = [
        each for each in board.contenders(problem) if is_time(each.ranking_us) and not each.candidate.instance.vendor
    ]
    if not field:
        return None
    ranked, estimated = list(enumerate(field, 1)), row.estimated
    own = [(rank, each) for rank, each in ranked if each.candidate == board.row(problem).candidate]
    drawn, levels = evenly(ranked, _MOST_POINTS), [each for each in _levels(board, problem) if is_time(each[1])]
    y = Scale([*(each.ranking_us for each in field), *(us for _, us in levels)], from_zero=True)
    x = Scale(range(1, len(field) + 1), log_from=float("inf"))
    plot = Plot((340, 170), x, y, "candidates, fastest first", "≈ µs, estimated" if estimated else "µs")
    middle = field[len(field) // 2].ranking_us  # a label goes to the side where the candidates are not
    for name, us in sorted(levels, key=lambda level: -level[1]):
        plot.level(us, f"{name} {time_text(us, estimated)}", "before", at_left=us >= middle)
    fill = " hollow" * estimated
    plot.dots(((rank, each.ranking_us, "") for rank, each in drawn), f"hue0{fill}", 2 if len(drawn) > 24 else 3.5)
    plot.dots(((rank, each.ranking_us, "") for rank, each in own), f"chosen{fill}", 4.5)

    def listed(rank: int, result: Result) -> Markup:
        cells = str(rank), kernel_in_words(board.op, result.candidate), time_text(result.ranking_us, estimated)
        return tag("tr", *(tag("td", each) for each in cells), kind="own" * (rank in dict(own)))

    leaders = tag("table", *(listed(*each) for each in dict([*ranked[:_LISTED], *own]).items()), kind="leaders")
    detail = " · ".join(filter(None, (row.entry.layer, row.entry.op))) * named
    return tag("figure", tag("figcaption", tag("b", str(problem)), tag("small", detail)), plot.svg(), leaders)


def _levels(board: Leaderboard, problem: Problem) -> Iterator[tuple[str, float]]:
    """What the candidates are up against. Among measurements, no estimate is drawn."""
    plan, vendor = board.plans[problem], board.op.vendor_baseline(problem)
    for candidate in filter(None, dict.fromkeys((plan.baseline, vendor))):
        name = "AITER today" if candidate == plan.baseline else str(candidate)
        if result := board.results(problem).get(candidate):
            if result.status is Status.OK and result.us:
                yield name + pro_rata_mark(board.op.table, result), result.ranking_us
        elif board.setup.source == "estimated":
            sound = (each for each in plan.estimates if each.candidate == candidate and not each.unsupported)
            yield from ((name, each.us) for each in sound)
