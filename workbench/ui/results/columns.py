"""The columns of the results table."""

from engine.ops.base import Op
from workbench.ui.shapes.model import CALLS, CALLS_TIP
from workbench.ui.support.problem_table import CENTRE, LEFT, RIGHT, Heading

TICK, LOCK, DTYPE, INSTANCE, SPLIT_K, SOURCE, NOTE = "", "lock", "dtype", "instance", "splitK", "source", "note"
LATENCY, SPREAD, ERR_RATIO = "µs", "± µs", "errRatio"
VS_AITER, VS_VENDOR, OTHER_BACKEND = "vs AITER", "vs vendor", "other back end"
FIRST_SIZE = 2  # its column


def headings(op: Op) -> list[Heading]:
    return [
        (TICK, LEFT, "Untick a row to leave it out of the export"),
        (LOCK, CENTRE, "A locked row keeps its kernel in later sweeps. Choosing a kernel by hand locks the row."),
        *((size, RIGHT, "") for size in op.sizes),
        (DTYPE, CENTRE, ""),
        (CALLS, RIGHT, CALLS_TIP),
        (INSTANCE, LEFT, "Click a row's instance to choose another"),
        (SPLIT_K, LEFT, "K is split into 2^splitK parts. Click a row's value to choose another."),
        (LATENCY, RIGHT, "Kernel time. ≈ marks an estimate."),
        (SPREAD, RIGHT, "Standard deviation of the samples"),
        ("TFLOP/s", RIGHT, ""),
        ("GB/s", RIGHT, ""),
        (ERR_RATIO, RIGHT, "The share of outputs that differ from the reference by more than AITER allows"),
        (VS_AITER, RIGHT, "Speed-up over the kernel that the AITER in use runs now"),
        (VS_VENDOR, RIGHT, "Speed-up over the vendor's library, called through torch"),
        (OTHER_BACKEND, RIGHT, "The µs of a tuned row that gives this shape to another back end, such as asm"),
        (SOURCE, CENTRE, "Whether the latency was measured on a GPU or estimated"),
        (NOTE, LEFT, ""),
    ]
