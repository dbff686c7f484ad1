"""The page on what the kernel is: its tile, how that covers the problem and the GPU, and what its code takes."""

from collections.abc import Iterator

from engine.compiler.code_facts import CodeFacts, KernelFacts, occupancy
from engine.insight.fit import fit_of, seen_as
from engine.insight.words import in_words
from engine.ops.base import Tile
from engine.ops.ck import CkOp
from engine.targets import rating
from workbench.ui.plots.charts.base import Focus
from workbench.ui.support.candidates import Standing, parameter
from workbench.ui.support.rich_text import Page, heading, meter, paragraph, shortened, table
from workbench.ui.support.text import count


def code_of(focus: Focus, standing: Standing) -> tuple[CodeFacts | None, str]:
    """The facts, or why there are none."""
    if not isinstance(focus.board.op, CkOp):
        return None, "There is no code object to read: Triton compiles this kernel into a cache of its own."
    if standing.result is None:
        return None, "It has not been built yet. Use it for this row, or sweep more candidates."
    if not standing.result.artefact:
        return None, f"No code object was recorded for this result. {standing.trouble}".strip()
    if (answer := focus.code(standing.result.artefact)) is None:
        return None, "Reading the code object…"
    gone = (
        "Its code object is not in this machine's cache: the session was recorded elsewhere, or the cache was cleared."
    )
    return answer.facts, "" if answer.facts else answer.error or gone


def kernel(page: Page, focus: Focus, standing: Standing) -> Iterator[str]:
    op, candidate, target = focus.board.op, standing.candidate, focus.board.setup.target
    tile, fit = op.tile(candidate.instance), fit_of(op, focus.problem, candidate, target)
    units = "CUs" if target.amd else "SMs"
    yield paragraph(
        f"A workgroup of {tile.threads} threads computes {tile.m}×{tile.n} outputs, in {count(fit.steps, 'step')} of "
        f"{tile.k} along K." + f" K is split {fit.splits} ways." * (fit.splits > 1)
    )
    grid = "×".join(str(each) for each in (fit.down, fit.across, *(n for n in (fit.batch, fit.splits) if n > 1)))
    yield meter(f"{grid} tiles on {fit.cus} {units}", f"{fit.balance:.0%} used", fit.balance)
    yield meter("Work that is not padding", f"{1 - fit.padding:.0%}", 1 - fit.padding)
    if products := seen_as(op, focus.problem):
        yield table([("Taken as", products)])
    code, why_not = code_of(focus, standing)
    if code is None:
        yield heading("Registers and LDS") + paragraph(why_not, "dim")
    else:
        if not code.launched:
            yield heading("Variants") + paragraph("The instance launches one of these, chosen by K and split-K.", "dim")
        for number, each in enumerate(code.kernels, 1):
            yield heading(f"Kernel {number} of {len(code.kernels)}" if len(code.kernels) > 1 else "Registers and LDS")
            yield from _resources(
                each, code.gfx, tile if number == 1 or not code.launched else None, rating(target).lds_kib
            )
    yield heading("Parameters")
    yield from map(paragraph, in_words(candidate.instance))
    yield paragraph(candidate.instance.name, "dim")
    yield table((shortened(name, 20), parameter(value)) for name, value in candidate.instance.params.items())


def _resources(kernel: KernelFacts, gfx: str, tile: Tile | None, lds_kib: int) -> Iterator[str]:
    """The tile's threads are known to be those of the main kernel only."""
    room = occupancy(kernel, gfx, tile.threads) if tile else None
    if room:
        yield meter("Occupancy", f"{room.waves:g} of {room.most_waves} waves a SIMD", room.waves / room.most_waves)
    yield meter("LDS", f"{kernel.lds_bytes / 1024:.3g} of {lds_kib} KiB", kernel.lds_bytes / 1024 / lds_kib)
    spills = kernel.vgpr_spills + kernel.sgpr_spills
    if spills:
        yield paragraph(f"It spills {kernel.vgpr_spills} vector and {kernel.sgpr_spills} scalar registers.", "error")
    yield table(
        [
            ("VGPRs", f"{kernel.vgprs}" + f", of which {kernel.agprs} are AGPRs" * bool(kernel.agprs)),
            ("SGPRs", str(kernel.sgprs)),
            ("Spills", str(spills or "none")),
            ("Scratch", f"{kernel.scratch_bytes:,} bytes a thread" if kernel.scratch_bytes else "none"),
            ("Code", f"{kernel.code_bytes / 1024:.1f} KiB"),
        ]
    )
    if room:
        yield heading("Workgroups that there is room for")
        most = max(number for _, number in room.allowed)
        for resource, number in room.allowed:
            limits = number == room.workgroups
            yield meter(resource, f"{number}{', the limit' * limits}", number / most, "winner" if limits else "neutral")
    if total := sum(number for _, number in kernel.main_loop):
        yield heading(f"Main loop: {total:,} instructions")
        yield from (meter(kind, f"{number:,}", number / total, "neutral") for kind, number in kernel.main_loop)
