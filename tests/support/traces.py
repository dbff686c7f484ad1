"""Made-up traces in the form that torch's profiler writes on an AMD card."""

import gzip
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

BF16, FP8 = "c10::BFloat16", "c10::Float8_e4m3fnuz"
MI300X = {"id": 0, "name": "AMD Instinct MI300X", "computeMajor": 9, "computeMinor": 4, "numSms": 304}
Input = tuple[Sequence[int], str] | str | None  # a tensor's sizes and type, a number or truth as text, or nothing


class Trace:
    """Events on one thread, whose clock moves on by a microsecond with each."""

    def __init__(self, device: dict[str, Any] = MI300X) -> None:
        self.events: list[dict[str, Any]] = []
        self._device, self._now, self._correlation, self._capturing = device, 4.9e12, 0, False

    @contextmanager
    def span(self, category: str, name: str, args: dict[str, Any] | None = None) -> Iterator[None]:
        event = {"ph": "X", "cat": category, "name": name, "pid": 7, "tid": 7, "ts": self._tick(), "dur": 0.0}
        self.events.append(event)
        yield
        event |= {"dur": self._tick() - event["ts"], "args": args or {}}  # type: ignore[operator]

    def module(self, name: str) -> Any:
        return self.span("python_function", f"nn.Module: {name}")

    def op(self, name: str, *inputs: Input, transposed: int | None = None) -> Any:
        """Tensors are contiguous, but for the input at `transposed`."""
        dims = [list(each[0]) if isinstance(each, tuple) else [] for each in inputs]
        strides = [[*sizes[1:], 1] if sizes else [] for sizes in dims]
        if transposed is not None:
            strides[transposed][-2:] = 1, dims[transposed][-2]
        types = [each[1] if isinstance(each, tuple) else "Scalar" if each else "" for each in inputs]
        values = [each if isinstance(each, str) else "" for each in inputs]
        args = {"Concrete Inputs": values, "Input type": types, "Input Strides": strides, "Input Dims": dims}
        return self.span("cpu_op", name, args)

    def kernel(self, name: str, us: float = 0) -> None:
        self._call("hipLaunchKernel", kernel=name)
        if not self._capturing:
            self._run(name, us)

    def linear(self, m: int, n: int, k: int, us: float = 0, kernel: str = "Cijk") -> None:
        """AITER's bf16 GEMM, which hands the product on to torch."""
        x, w = ((m, k), BF16), ((n, k), BF16)
        with (
            self.op("aiter::gemm_a16w16", x, w, None, "15", None, None, None),
            self.op("aten::linear", x, w, None),
            self.op("aten::mm", x, ((k, n), BF16), transposed=1),
        ):
            self.kernel(kernel, us)

    @contextmanager
    def capture(self, batch: int | None = None) -> Iterator[None]:
        with self.span("user_annotation", f"capture_{batch}_DECODE"):
            self._call("hipStreamBeginCapture")
            self._capturing = True
            yield
            self._capturing = False
            self._call("hipStreamEndCapture")

    def replay(self, kernels: Sequence[tuple[str, float]], batch: int | None = None) -> None:
        with self.span("user_annotation", f"step[DECODE bs={batch}]"):
            self._call("hipGraphLaunch")
        for name, us in kernels:
            self._run(name, us)

    def write(self, path: Path, indent: int | None = None) -> Path:
        trace = {"schemaVersion": 1, "deviceProperties": [self._device], "traceEvents": self.events, "traceName": "a"}
        content = json.dumps(trace, indent=indent).encode()
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
        return path

    def _call(self, name: str, **args: str) -> None:
        self._correlation += 1
        with self.span("cuda_runtime", name, {**args, "correlation": self._correlation}):
            pass

    def _run(self, name: str, us: float) -> None:
        args = {"device": 0, "stream": 3, "correlation": self._correlation}
        where = {"pid": 9, "tid": 3, "ts": self._tick() + 50}
        self.events.append({"ph": "X", "cat": "kernel", "name": name, **where, "dur": us, "args": args})

    def _tick(self) -> float:
        self._now += 1
        return self._now
