"""Host memory for emulated kernels, between pages that fault when they are touched."""

import ctypes
import math
import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import torch

from engine.devices.verdict import POISON

GUARD = 2**24  # many rows of the widest matrix; it costs address space only
_NO_RESERVE = 0x4000  # a MoE layer maps gigabytes of weights, and a sample touches few of them
_ALIGNMENT = 16  # of the widest load
_protect = ctypes.CDLL(None, use_errno=True).mprotect
_protect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


class GuardedBuffer:
    """A tensor that ends where a guard begins. The rest of its first and last page is poison, and must stay so."""

    def __init__(self, shape: Sequence[int], dtype: torch.dtype) -> None:
        size = math.prod(shape) * dtype.itemsize
        pages = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        memory = mmap.mmap(-1, pages + 2 * GUARD, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
        with suppress(OSError):  # a hint, which saves a page fault for every 4 KiB
            memory.madvise(mmap.MADV_HUGEPAGE)
        self._pages = torch.frombuffer(memory, dtype=torch.uint8, count=pages, offset=GUARD)  # keeps `memory` alive
        for guard in (self._pages.data_ptr() - GUARD, self._pages.data_ptr() + pages):
            _set_access(guard, GUARD, 0)
        start = (pages - size) // _ALIGNMENT * _ALIGNMENT
        self._margins = (self._pages[:start].fill_(POISON), self._pages[start + size :].fill_(POISON))
        self._poison = POISON
        self.tensor = self._pages[start : start + size].view(dtype).view(tuple(shape))

    def poison(self, byte: int = POISON) -> None:
        self._poison = byte
        self._pages.fill_(byte)

    def margins_intact(self) -> bool:
        return all(bool((margin == self._poison).all()) for margin in self._margins)


def make_read_only(tensor: torch.Tensor) -> None:
    """For the tensor of a `GuardedBuffer`, whose pages hold nothing else."""
    _set_access(*_pages_of(tensor), mmap.PROT_READ)


@contextmanager
def read_only(tensors: Sequence[torch.Tensor]) -> Iterator[None]:
    """The same, for a while."""
    try:
        for tensor in tensors:
            make_read_only(tensor)
        yield
    finally:
        for tensor in tensors:
            _set_access(*_pages_of(tensor), mmap.PROT_READ | mmap.PROT_WRITE)


def _pages_of(tensor: torch.Tensor) -> tuple[int, int]:
    storage = tensor.untyped_storage()
    return storage.data_ptr(), storage.nbytes()


def _set_access(address: int, size: int, access: int) -> None:
    if _protect(address, size, access):
        raise OSError(ctypes.get_errno(), "mprotect failed")
