"""The columns of the table."""

from engine.ops.base import Op
from workbench.ui.support.line_table import CENTRE, LEFT, RIGHT, Heading

TICK, LOCK, DTYPE, INSTANCE, SPLIT_K, SOURCE, NOTE = "", "lock", "dtype", "instance", "splitK", "source", "note"
CALLS, LATENCY, SPREAD, RATE, BANDWIDTH, ERR_RATIO = "calls", "µs", "± µs", "TFLOP/s", "GB/s", "errRatio"
VS_AITER, VS_VENDOR, OTHER_BACKEND = "vs AITER", "vs vendor", "other back end"
LAYER, OP, SIZES, SHARE, TODAY, GAIN = "layer", "op", "sizes", "share", "today", "gain"
SPANNED = (INSTANCE, LATENCY, GAIN, NOTE)  # by the note of a workload's row that has not been swept
FIRST_SIZE = 2  # its column, in a plain list

_MARKS = (
    (TICK, LEFT, "Untick a row to leave it out of the export"),
    (LOCK, CENTRE, "A locked row keeps its kernel in later sweeps. Choosing a kernel by hand locks the row."),
)
_CALLS = CALLS, RIGHT, "How often production runs the shape, if its file says"
_INSTANCE = INSTANCE, LEFT, "Click a row's instance to choose another"
_LATENCY = LATENCY, RIGHT, "Kernel time. ≈ marks an estimate."
_GAIN_TIP = "Speed-up over the kernel that the AITER in use runs now"
_TODAY_TIP = (
    "What the AITER in use has for the shape: its own row (tuned), another size's (padded), none (untuned), or one "
    "that it cannot use (broken). Sweep takes the last two."
)
WORKLOAD: tuple[Heading, ...] = (
    *_MARKS,
    (LAYER, LEFT, "Click a layer to show or hide its shapes"),
    (OP, LEFT, ""),
    (SIZES, LEFT, ""),
    (DTYPE, LEFT, ""),
    _CALLS,
    (SHARE, RIGHT, "Of the workload's time today. ≈ marks one that rests on an estimate."),
    (TODAY, CENTRE, _TODAY_TIP),
    _INSTANCE,
    _LATENCY,
    (GAIN, CENTRE, _GAIN_TIP),
    (NOTE, LEFT, ""),
)


def plain(op: Op) -> tuple[Heading, ...]:
    """Those of a plain list of shapes."""
    return (
        *_MARKS,
        *((size, RIGHT, "") for size in op.sizes),
        (DTYPE, CENTRE, "A grey dtype follows the selector at the top"),
        _CALLS,
        _INSTANCE,
        (SPLIT_K, LEFT, "K is split into 2^splitK parts. Click a row's value to choose another."),
        _LATENCY,
        (SPREAD, RIGHT, "Standard deviation of the samples"),
        (RATE, RIGHT, ""),
        (BANDWIDTH, RIGHT, ""),
        (ERR_RATIO, RIGHT, "The share of outputs that differ from the reference by more than AITER allows"),
        (VS_AITER, RIGHT, _GAIN_TIP),
        (VS_VENDOR, RIGHT, "Speed-up over the vendor's library, called through torch"),
        (OTHER_BACKEND, RIGHT, "The µs of a tuned row that gives this shape to another back end, such as asm"),
        (SOURCE, CENTRE, "Whether the latency was measured on a GPU or estimated"),
        (NOTE, LEFT, ""),
    )
