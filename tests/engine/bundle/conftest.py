import pytest

from engine.core.workload import Entry
from tests.support.bf16_sweeps import gemm, swept, times, with_triton_rows
from tests.support.bundles import recorded

WINS, LOSES = gemm(16), gemm(16, n=2048)
ENTRIES = Entry("bf16", (WINS,), "qkv_proj", 3), Entry("bf16", (LOSES,), "o_proj", 1, traced_us=500.0)


@pytest.fixture
def aiter(tree, tmp_path):
    return with_triton_rows(tree, tmp_path / "AITER's tree")


@pytest.fixture
def recorder(aiter):
    """torch takes 20 µs. Triton takes 10 on the first entry, and 25 on the second."""

    def time(candidate, size):
        return times(ours=10.0 if size.shape[1] == WINS.shape[1] else 25.0)(candidate, size)

    return recorded(aiter, ENTRIES, swept(aiter, [WINS, LOSES], time))
