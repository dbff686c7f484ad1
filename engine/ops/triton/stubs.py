"""Stubs that let AITER's Triton wrappers compile their kernels with no torch and no GPU."""

import math
from dataclasses import dataclass, replace
from unittest.mock import MagicMock


@dataclass(frozen=True)
class TensorStub:
    """A tensor with no data: all that AITER's wrapper and Triton look at when the kernel is compiled."""

    buffer: int  # which of the call's buffers it is a view of
    shape: tuple[int, ...]
    dtype: str
    strides: tuple[int, ...]
    device = None

    @classmethod
    def contiguous_one(cls, buffer: int, shape: tuple[int, ...], dtype: str) -> "TensorStub":
        return cls(buffer, shape, dtype, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    @property
    def T(self) -> "TensorStub":
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    def transpose(self, first: int, second: int) -> "TensorStub":
        order = [{first: second, second: first}.get(axis, axis) for axis in range(len(self.shape))]
        return replace(self, shape=tuple(self.shape[i] for i in order), strides=tuple(self.strides[i] for i in order))

    def contiguous(self) -> "TensorStub":
        if self != self.contiguous_one(self.buffer, self.shape, self.dtype):
            raise ValueError("AITER's wrapper would copy an operand, which cannot be recorded")
        return self

    def stride(self, axis: int) -> int:
        return self.strides[axis]

    def data_ptr(self) -> int:
        return 0  # aligned, as torch's allocations are

    def ptr_range(self) -> int:
        """Its size in bytes. On AMD, a tensor within 2 GiB is read with other instructions."""
        return math.prod(self.shape) * (1 if "8" in self.dtype else 2 if "16" in self.dtype else 4)


# Importing torch costs as much as ten compiles. Triton asks it only for the class of tensors, which a stub must not
# belong to, and AITER's wrapper for types and for the buffer of a split-K config.
_DTYPES = {name: f"torch.{name}" for name in ("float32", "float16", "bfloat16")}
TORCH_STUB = MagicMock(Tensor=type("Tensor", (), {}), dtype=str, **_DTYPES)
