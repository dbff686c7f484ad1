"""The shapes that AITER found no row for, from a server's log."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

MARK = "not found tuned config"
_MISS = re.compile(rf"shape is ((?:B:\d+, )?M:\d+, N:\d+, K:\d+[^\n!]{{0,200}}? {MARK} in [^,\n]{{1,1000}}),")
# The second wording is a warning, which is all that a log has if it leaves out INFO.
_MOE_MISS = re.compile(
    r"\[fused_moe\] (?:using \dstage(?: \w+)? default|no tuned \w+ config) for \([^\n)]{1,1000}[\n)]"
)
_MOE_KEY = (  # the end of its key; whatever comes before names the GPU
    *("token", "model_dim", "inter_dim", "expert", "topk", "act_type", "dtype", "q_dtype_a", "q_dtype_w", "q_type"),
    *("use_g1u1", "doweight_stage1"),
)
_OVERLAP = 2048  # more than the longest match, so that none is lost between two chunks
_FIELD = re.compile(r"(\w+):([\w.]+)")
_OPS = (  # the table's name is all that tells the GEMM ops apart; the first that fits
    ("blockscale_bpreshuffle", "a8w8-blockscale-bpreshuffle"),
    ("bpreshuffle", "a8w8-bpreshuffle"),
    ("a4w4", "a4w4-blockscale"),
    ("asmGEMM", "a4w4-blockscale"),
    ("blockscale", "a8w8-blockscale"),
    ("a8w8", "a8w8"),
    ("bf16", "bf16"),
)


@dataclass(frozen=True)
class Miss:
    line: int
    op: str | None  # None if the table has a name of the user's own
    table: str
    fields: dict[str, str]
    fault: str = ""  # why it has no fields


def misses(chunks: Iterable[str]) -> Iterator[Miss]:
    """Each distinct miss once. Repeats say nothing: AITER logs a shape about once per process, not once per call."""
    seen: set[str] = set()
    text, first_line = "", 1
    for chunk in chunks:
        first_line += text.count("\n", 0, max(0, len(text) - _OVERLAP))
        text = text[-_OVERLAP:] + chunk.replace("\N{NO-BREAK SPACE}", " ")  # as in a log copied from a web page
        for pattern in (_MISS, _MOE_MISS):
            line, position = first_line, 0
            for message in dict.fromkeys(pattern.findall(text)):
                if message not in seen:
                    seen.add(message)
                    start = text.index(message, position)
                    line, position = line + text.count("\n", position, start), start
                    yield _miss(line, message) if pattern is _MISS else _moe_miss(line, message)


def _miss(line: int, message: str) -> Miss:
    call, _, path = message.partition(f" {MARK} in ")
    fields, table = dict(_FIELD.findall(call)), path.rpartition("/")[2]
    if "B" in fields:
        op: str | None = "bf16-batched" if "bf16" in call else "a8w8-batched"
    elif "dtype=" in call or (table == "tuned_gemm.csv" and "q_dtype_w" not in fields):
        op = "bf16"
    else:
        op = next((op for word, op in _OPS if word in table), None)
    return Miss(line, op, table, fields)


def _moe_miss(line: int, message: str) -> Miss:
    """The key is printed as a Python tuple. Today its activation is an enum, such as `<ActivationType.Silu: 0>`."""
    if not message.endswith(")"):
        return Miss(line, "moe-2stage", "", {}, "its key is cut short")
    values = [re.sub(r"^[\s'\"<\\]+|[:'\"\\].*", "", each) for each in message[message.index("(") + 1 : -1].split(",")]
    if len(values) < len(_MOE_KEY):
        return Miss(line, "moe-2stage", "", {}, f"its key has {len(values)} values, and a layer needs {len(_MOE_KEY)}")
    return Miss(line, "moe-2stage", "", dict(zip(_MOE_KEY, values[-len(_MOE_KEY) :], strict=True)))
