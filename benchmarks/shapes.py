"""The problems of the search's benchmarks: layers of real models in fp8, from M=1 to M=8192."""

from collections.abc import Mapping

from engine.core.model import Problem


def _problems(series: Mapping[tuple[int, int], tuple[int, ...]]) -> list[Problem]:
    return [Problem.of("fp8", M=m, N=n, K=k) for (n, k), ms in series.items() for m in ms]


# The search was developed on these.
DEVELOPMENT = _problems(
    {
        (1280, 8192): (1, 32, 256, 2048),
        (8192, 1024): (16, 128, 1024, 8192),
        (7168, 2048): (8, 64, 512, 4096),
        (4096, 7168): (4, 48, 200, 1536),
    }
)
# It is judged on these.
HELD_OUT = _problems(
    {
        (6144, 4096): (1, 16, 128, 1024, 8192),
        (2112, 7168): (4, 32, 256, 2048),
        (5120, 3072): (8, 64, 512, 4096),
        (512, 7168): (16, 100, 777),
        (14336, 4096): (2, 24, 384, 3000),
    }
)
