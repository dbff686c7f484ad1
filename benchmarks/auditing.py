"""Times `audit`, start-up included, and finds its peak memory: on a model, and on a made-up trace of 1 GB.

    python -m benchmarks.auditing [--gigabytes 1] [--aiter DIR]

The trace has no Python stacks, which are most of a real one and are the quickest events to pass over.
"""

import argparse
import csv
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.traces import MI300X, Trace

_LAYERS = {"Qkv": (6144, 4096), "Out": (4096, 4096), "GateUp": (24576, 4096), "Down": (4096, 12288)}
_DEEPSEEK_V3 = {
    **{"model_type": "deepseek_v3", "torch_dtype": "bfloat16", "hidden_act": "silu", "vocab_size": 129280},
    **{"hidden_size": 7168, "intermediate_size": 18432, "num_hidden_layers": 61, "first_k_dense_replace": 3},
    **{"num_attention_heads": 128, "q_lora_rank": 1536, "kv_lora_rank": 512, "v_head_dim": 128},
    **{"qk_nope_head_dim": 128, "qk_rope_head_dim": 64},
    **{"n_routed_experts": 256, "n_shared_experts": 1, "num_experts_per_tok": 8, "moe_intermediate_size": 2048},
    "quantization_config": {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]},
}


def write_trace(path: Path, size: float) -> int:
    """Steps of a model of 36 layers, at 200 values of M, until the file has this many bytes. Return its GEMMs."""
    trace, gemms = Trace(), 0
    with path.open("w") as file:
        file.write(f'{{"deviceProperties": {json.dumps([MI300X])}, "traceEvents": [{{"ph": "M"}}')
        while file.tell() < size:
            m = 1 + gemms // 144 % 200
            for name, (n, k) in list(_LAYERS.items()) * 36:
                with trace.module(name):
                    trace.linear(m, n, k, 20.0)
                with trace.op("aiter::rmsnorm", ((m, n), "c10::BFloat16")):
                    trace.kernel("add_rmsnorm_quant_kernel", 4.0)
                gemms += 1
            file.write(f", {json.dumps(trace.events)[1:-1]}")
            trace.events.clear()
        file.write("]}")
    return gemms


def _audit(label: str, *words: object) -> list[dict[str, str]]:
    """Print a row of the table, and return the audit's own rows."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "workbench", "audit", "--csv", *map(str, words)]
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
        output.seek(0)
        rows = list(csv.DictReader(output))
    if os.waitstatus_to_exitcode(status) not in (0, 1) or not rows:
        raise SystemExit(f"this failed: {' '.join(command)}")
    print(f"| {label} | {len(rows):,} | {wall:.1f} s | {cpu:.1f} s | {usage.ru_maxrss / 1024:.0f} MB |", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1.0)
    parser.add_argument("--aiter", type=Path)
    arguments = parser.parse_args()
    aiter = ("--aiter", arguments.aiter) if arguments.aiter else ()
    with tempfile.TemporaryDirectory() as name:
        config, trace, packed = (Path(name, file) for file in ("config.json", "trace.json", "trace.json.gz"))
        config.write_text(json.dumps(_DEEPSEEK_V3))
        print("| input | problems | wall | CPU | peak memory |\n|---|---|---|---|---|")
        _audit("DeepSeek-V3's config, TP 8", config, "--tp=8", "--gpu=MI355X", *aiter)
        gemms = write_trace(trace, arguments.gigabytes * 1e9)
        with trace.open("rb") as source, gzip.open(packed, "wb", compresslevel=1) as sink:
            shutil.copyfileobj(source, sink)
        labels = f"a trace of {arguments.gigabytes:g} GB with {gemms:,} GEMM calls", "the same, gzipped"
        for label, path in zip(labels, (trace, packed), strict=True):
            if sum(int(row["calls"]) for row in _audit(label, path, *aiter)) != gemms:
                raise SystemExit("the audit has counted other calls than the trace has")


if __name__ == "__main__":
    main()
