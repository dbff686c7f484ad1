"""The words of the line above the table."""

from engine.core.text import counted
from workbench.ui.results.model import ResultsModel
from workbench.ui.shapes.model import Listing
from workbench.ui.shapes.shape_list import ShapeList
from workbench.ui.support.text import figure, marked, shortened


def headline(listed: Listing) -> tuple[str, str]:
    """What is listed, and a tooltip."""
    if isinstance(listed, ShapeList):
        sizes = (f"{listed.op.sizes[at]} {each.shape[at]}" for each in listed.problems[:1] for at in listed.constant)
        constant = ", ".join(sizes)
        tip = constant and f"These sizes are the same in every row, and have no column: {constant}"
        return counted(len(listed.lines), "example" if listed.examples else "shape"), tip
    states, name, number = listed.states, listed.workload.name, len(listed.lines)
    kinds = [f"{states[state]:,} {state}" for state in ("untuned", "broken") if states[state]]
    words = (
        f"{' and '.join(kinds)} of {number:,}" if states["broken"] else f"{states['untuned']:,} of {number:,} untuned"
    )
    if not listed.to_sweep:
        words = f"none of {number:,} untuned"
    elif listed.untuned_share:
        words += f", {marked(f'{listed.untuned_share:.0%}', listed.shares_are_estimates)} of the time"
    tip = f"{name} on {listed.basis.target}: {', '.join(f'{n:,} {state}' for state, n in states.most_common())}."
    uncounted = " Its calls are not counted, so each shape counts as one." * (not listed.has_calls)
    return f"{shortened(name, 40)}: {words}", tip + uncounted


def total(model: ResultsModel) -> tuple[str, str, str]:
    """The gain and the kernels of the ready rows that are shown: the words, a tooltip and a tone."""
    totals, estimated = model.totals, model.estimated
    against_aiter = bool(totals.over_aiter.rows or model.shapes.workload)
    name, gain = ("AITER", totals.over_aiter) if against_aiter else ("vendor", totals.over_vendor)
    kernels = len(+totals.kernels)
    words, tips = [counted(kernels, "kernel")], ["The ready rows that are shown use this many distinct kernels."]
    if ratio := gain.ratio:
        basis, uncompared = ", weighted by calls" * gain.weighted, totals.states["ready"] - gain.rows
        if model.shapes.workload or uncompared:
            basis = f", mean of {counted(gain.rows, 'row')}"
        if model.shapes.workload:  # its headings count the kernels
            words, tips = [], []
        words.insert(0, f"{marked(figure(ratio), estimated)}× vs {name}{basis}")
        reference = (
            f"what {next(iter(model.boards.values())).aiter} runs now" if against_aiter else "the vendor's library"
        )
        tips.insert(0, f"{'Estimated speed' if estimated else 'Speed'}-up over {reference}: {gain.basis}.")
        if uncompared:
            tips.insert(1, f"Ready rows with nothing to be compared with, which are not in it: {uncompared:,}.")
    tone = "plain" if estimated or not ratio else "good" if ratio >= 1 else "warning"
    return " · ".join(words) * bool(kernels), "\n".join(tips), tone
