"""The inspector's Kernel tab: the tile, how it covers the problem and the GPU, and the registers and LDS used."""

from collections.abc import Iterator

from engine.core.code_facts import KernelFacts, occupancy
from engine.core.targets import rating
from engine.core.text import counted
from engine.core.tiling import Tile
from engine.insight.fit import fit_of, seen_as
from engine.insight.parameters import value_text
from engine.insight.words import in_words
from workbench.ui.plots.focus import Focus
from workbench.ui.support.candidates import CandidateView
from workbench.ui.support.rich_text import RichText, heading, meter, paragraph, table
from workbench.ui.support.text import shortened


def kernel(page: RichText, focus: Focus, view: CandidateView) -> Iterator[str]:
    op, candidate, target = focus.board.op, view.candidate, focus.board.setup.target
    tile, fit = op.tile(candidate.instance), fit_of(op, focus.problem, candidate, target)
    units = "CUs" if target.amd else "SMs"
    yield paragraph(
        f"A workgroup of {tile.threads} threads computes {tile.m}×{tile.n} outputs, in {counted(fit.steps, 'step')} of "
        f"{tile.k} along K." + f" K is split {fit.splits} ways." * (fit.splits > 1)
    )
    grid = "×".join(str(each) for each in (fit.down, fit.across, *(n for n in (fit.batch, fit.splits) if n > 1)))
    yield meter(f"{grid} tiles on {fit.cus} {units}", f"{fit.balance:.0%} used", fit.balance)
    yield meter("Work that is not padding", f"{1 - fit.padding:.0%}", 1 - fit.padding)
    if products := seen_as(op, focus.problem):
        yield table([("As a GEMM", products)])
    code, why_not = focus.code_of(view)
    if not (code and code.kernels):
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
    yield table((shortened(name, 20), value_text(value)) for name, value in candidate.instance.params.items())


def _resources(kernel: KernelFacts, gfx: str, tile: Tile | None, lds_kib: int) -> Iterator[str]:
    """One kernel's resource use. `tile` is given only for the main kernel, whose thread count it has."""
    room = occupancy(kernel, gfx, tile.threads) if tile else None
    if room:
        yield meter("Occupancy", f"{room.waves:g} of {room.most_waves} waves per SIMD", room.waves / room.most_waves)
    yield meter("LDS", f"{kernel.lds_bytes / 1024:.3g} of {lds_kib} KiB", kernel.lds_bytes / 1024 / lds_kib)
    spills = kernel.vgpr_spills + kernel.sgpr_spills
    if spills:
        yield paragraph(f"It spills {kernel.vgpr_spills} vector and {kernel.sgpr_spills} scalar registers.", "error")
    yield table(
        [
            ("VGPRs", f"{kernel.vgprs}" + f", of which {kernel.agprs} are AGPRs" * bool(kernel.agprs)),
            ("SGPRs", str(kernel.sgprs)),
            ("Spills", str(spills or "none")),
            ("Scratch", f"{kernel.scratch_bytes:,} bytes per thread" if kernel.scratch_bytes else "none"),
            ("Code", f"{kernel.code_bytes / 1024:.1f} KiB"),
        ]
    )
    if room:
        yield heading("Workgroups that fit, by resource")
        most = max(number for _, number in room.allowed)
        for resource, number in room.allowed:
            limits = number == room.workgroups
            yield meter(resource, f"{number}{', the limit' * limits}", number / most, "winner" if limits else "neutral")
    if total := sum(number for _, number in kernel.main_loop):
        yield heading(f"Main loop: {total:,} instructions")
        yield from (meter(kind, f"{number:,}", number / total, "neutral") for kind, number in kernel.main_loop)
