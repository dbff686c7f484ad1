"""Records what one call of AITER's would launch and allocate. Its tensors seem to be on a GPU, and hold nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import torch
from torch.overrides import TorchFunctionMode

from engine.compiler.launches import BYTES, Launch, LaunchPlan
from engine.core.model import Target
from engine.core.targets import rating
from engine.ops.base import Layout
from engine.ops.flydsl.jit import HostLaunch

_GPU = torch.device("cuda", 0)
_SEEMING = {torch.Tensor.device.__get__: _GPU, torch.Tensor.is_cuda.__get__: True}
_EMPTY, _ZEROS = ("empty", "empty_like", "new_empty"), ("zeros", "zeros_like", "new_zeros")
_KINDS = {torch.float32: "*fp32", torch.bfloat16: "*bf16", torch.float16: "*fp16", torch.int32: "*i32"}
# The function that made each live storage, and its dtype. AITER keeps some, such as semaphores, from call to call.
_made: WeakKeyDictionary[torch.UntypedStorage, tuple[str, torch.dtype]] = WeakKeyDictionary()


class _Stream(int):
    """The default stream, as torch and FlyDSL take it."""

    cuda_stream, device = 0, _GPU


class Recording(TorchFunctionMode):  # type: ignore[misc]
    """The tensors to make a call with and, after it, its plan. What torch would compute or copy is refused."""

    def __init__(self, layouts: Sequence[Layout], tile: Sequence[int], target: Target) -> None:
        super().__init__()
        dtypes = (getattr(torch, name.removeprefix("torch.")) for _, name in layouts)
        self.buffers = [torch.empty(shape, dtype=dtype) for (shape, _), dtype in zip(layouts, dtypes, strict=True)]
        self._tile, self._target = tile, target
        self._numbered = [(each.untyped_storage(), each.dtype) for each in self.buffers]  # then the workspaces
        self._fresh: list[torch.UntypedStorage] = []  # what this call has made
        self._to_clear: list[torch.UntypedStorage] = []
        self._launches: list[Launch] = []
        self.host_launches: list[HostLaunch] = []

    @contextmanager
    def active(self) -> Iterator[None]:
        target, lds = self._target, rating(self._target).lds_kib * 1024
        card = SimpleNamespace(gcnArchName=target.gfx, multi_processor_count=target.cu_num, shared_memory_per_block=lds)
        answers: dict[str, object] = {"current_stream": _Stream(), "current_device": 0, "get_device_properties": card}
        answers |= {"is_current_stream_capturing": False, "device": nullcontext(), "stream": nullcontext()}
        with patch.dict(vars(torch.cuda), {name: _answering(value) for name, value in answers.items()}), self:
            yield

    def plan(self) -> LaunchPlan:
        if not self._launches:
            raise ValueError("AITER launches no FlyDSL kernel for it")
        if any(storage is each for storage in self._to_clear for each, _ in self._numbered):
            raise ValueError("AITER clears a tensor after its last launch, which cannot be recorded")
        workspaces = [storage for storage, _ in self._numbered[len(self.buffers) :]]
        numbered = enumerate(workspaces, len(self.buffers))
        kept = [number for number, each in numbered if _made[each][0] in _ZEROS and each not in self._fresh]
        return LaunchPlan(self._launches, [each.nbytes() for each in workspaces], kept)

    def add(self, launch: HostLaunch) -> None:
        if tuple(launch.block[1:]) != (1, 1):
            raise ValueError("a workgroup of several dimensions cannot be recorded")
        places = [self._place(int.from_bytes(each, "little")) if len(each) == 8 else None for each in launch.arguments]
        arguments = [
            (_KINDS.get(self._numbered[place[0]][1], "*u8"), place[0]) if place else (BYTES, value.hex())
            for place, value in zip(places, launch.arguments, strict=True)
        ]
        clears = [number for number, (storage, _) in enumerate(self._numbered) if storage in self._to_clear]
        self._to_clear = [each for each in self._to_clear if not any(each is self._numbered[n][0] for n in clears)]
        shape = launch.grid, launch.block[0], launch.shared_bytes
        offsets = [place[1] for place in places if place]
        binary = f"{len(self._launches)}.hsaco"
        self._launches.append(Launch(binary, launch.name, *shape, arguments, self._tile, offsets, clears))
        self.host_launches.append(launch)

    def _place(self, address: int) -> tuple[int, int] | None:
        """The number of the buffer that has this address, and the offset in it; None if it is no tensor's."""
        for storage in (*(each for each, _ in self._numbered), *_made):
            if 0 <= (offset := address - storage.data_ptr()) < storage.nbytes():
                known = [each for each, _ in self._numbered]
                if storage not in known:
                    maker, dtype = _made[storage]
                    if maker not in _EMPTY + _ZEROS:
                        raise ValueError(f"a kernel takes a tensor from torch's {maker}, which cannot be recorded")
                    self._numbered.append((storage, dtype))
                return [*known, storage].index(storage), offset
        return None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _SEEMING:
            return _SEEMING[func]
        args, named = [_on_cpu(each) for each in args], {key: _on_cpu(each) for key, each in (kwargs or {}).items()}
        given = [(each, each._version) for each in (*args, *named.values()) if isinstance(each, torch.Tensor)]
        result, name = func(*args, **named), func.__name__
        for tensor in (each for each, version in given if each._version != version):
            zeroes = name == "zero_" or (name == "fill_" and args[1] == 0)
            if not zeroes or tensor.nbytes != tensor.untyped_storage().nbytes():
                raise ValueError(f"AITER calls torch's {name} on a tensor, which cannot be recorded")
            self._to_clear.append(tensor.untyped_storage())
        if isinstance(result, torch.Tensor):
            storage = result.untyped_storage()
            if not any(storage is each.untyped_storage() for each, _ in given):
                _made[storage] = name, result.dtype
                self._fresh.append(storage)
                self._to_clear += [storage] * (name in _ZEROS)
        return result


def _answering(value: object) -> Callable[..., object]:
    return lambda *_, **__: value


def _on_cpu(value: object) -> object:
    return torch.device("cpu") if isinstance(value, torch.device | str) and str(value).startswith("cuda") else value
