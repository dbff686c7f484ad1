"""Convolutions as the command lines of CK's ckProfiler and of MIOpenDriver."""

import re
from collections.abc import Sequence

from engine.core.model import Candidate, Problem
from engine.ops.conv_bwd_weight.geometry import Axis, Convolution, convolution, per_group
from engine.tables.cells import BadValue, quoted, read_size

_OPERATION = "grouped_conv_bwd_weight"
MARKS = ("ckProfiler", _OPERATION, "MIOpenDriver")

_DATA_TYPES = {"bf8-fp8": "3", "f16": "1"}
_SETTINGS = "2 1 2 0 1"  # channels last, verify, decimal values, print no tensors, time
_PROFILER = re.compile(rf"\b{_OPERATION}\s+(\d.*)")
_DRIVER = re.compile(r"\bMIOpenDriver(?:\.exe)?\s+conv\w*\s+(-.*)")
_END = re.compile(r"\s\d?>|[|;&\"'`]|\s#")  # of a command in a script, or in quotes
_WEIGHT_PASS = 4  # a bit of --forw, where 0 means every pass
_FLAGS = {
    **{"n": "batchsize", "c": "in_channels", "k": "out_channels", "g": "group_count", "_": "spatial_dim"},
    **{"F": "forw", "m": "mode", "z": "pad_mode"},
    **{
        letter: f"{name}_{axis}"
        for name, letters in {
            "in": "!HW",
            "fil": "@yx",
            "conv_stride": "#uv",
            "dilation": "^lj",
            "pad": "$pq",
            "trans_output_pad": "%YX",
        }.items()
        for letter, axis in zip(letters, "dhw", strict=True)
    },
}


def profiler_command(problem: Problem, candidate: Candidate) -> str:
    numbers = " ".join(map(str, (*convolution(problem).numbers, 1 << candidate.split_k)))
    return f"ckProfiler {_OPERATION} {_DATA_TYPES[problem.dtype]} {_SETTINGS} 3 {numbers}"


def read_command(line: str, dtype: str) -> Sequence[Problem]:
    """The line's problem, or none if it is for another operation or pass."""
    if found := _PROFILER.search(line):
        return (_from_profiler(_words(found[1]), dtype),)
    if found := _DRIVER.search(line):
        return _DriverFlags(_words(found[1])).problems(dtype)
    return ()


def remark_on(line: str) -> str:
    found = _PROFILER.search(line)
    if found and (data_type := _words(found[1])[0]) not in _DATA_TYPES.values():
        return f"ckProfiler's data type {data_type} is not built here, so its sizes were taken with the dtype in use"
    return ""


def _words(text: str) -> list[str]:
    text = re.sub(r"""(['"])(-.)\1|\\(?=[!$#])""", lambda escaped: escaped[2] or "", text)  # '-!' and -\$ are flags
    return _END.split(text)[0].split()


def _from_profiler(words: Sequence[str], default: str) -> Problem:
    """A data type that the op lacks, such as bf16, gives way to `default`, as all of MIOpenDriver's do."""
    data_type, rank, numbers = words[0], "".join(words[6:7]), words[7:]
    dtype = next((name for name, number in _DATA_TYPES.items() if number == data_type), default)
    if not re.fullmatch("[0-9]", data_type):
        raise BadValue(f"ckProfiler's data type is {quoted(data_type)}: use 3 for bf8-fp8, or 1 for f16")
    if rank not in ("1", "2", "3"):
        raise BadValue(f"ckProfiler's number of spatial dimensions is {quoted(rank)}, and not 1, 2 or 3")
    count = int(rank)
    if len(numbers) != 5 + 6 * count:
        raise BadValue(f"ckProfiler takes {4 + 6 * count} sizes and a split-K for {rank}-D, not {len(numbers)} values")
    g, n, k, c = map(read_size, "GNKC", numbers)
    least = [int("pad" not in name) for name in Axis._fields]
    axes = [Axis(*map(read_size, Axis._fields, numbers[4 + axis : -1 : count], least)) for axis in range(count)]
    return Convolution(g, n, k, c, axes).problem(dtype)


class _DriverFlags:
    """The flags of a MIOpenDriver command. Channels and extents are required: a line without them was cut short."""

    def __init__(self, words: Sequence[str]) -> None:
        self._values = {
            _FLAGS.get(name := flag.lstrip("-"), name): value
            for flag, value in zip(words, [*words[1:], ""], strict=True)
            if flag.startswith("-")
        }

    def problems(self, dtype: str) -> Sequence[Problem]:
        passes = self._size("forw", default=0, least=0)
        if passes and not passes & _WEIGHT_PASS:
            return ()
        rank, mode = self._choice("spatial_dim", "2", "3"), self._choice("mode", "conv", "trans")
        self._choice("pad_mode", "default")
        groups = self._size("group_count", default=1)
        c, k = (per_group(f"--{name}", self._size(name), groups) for name in ("in_channels", "out_channels"))
        axes = [self._axis(name, transposed=mode == "trans") for name in "dhw"[-int(rank) :]]
        if mode == "trans":  # its weights are those of the convolution from its output to its input
            c, k = k, c
        return (Convolution(groups, self._size("batchsize"), k, c, axes).problem(dtype),)

    def _axis(self, name: str, transposed: bool) -> Axis:
        pad = self._size(f"pad_{name}", default=0, least=0)
        steps = (self._size(f"{step}_{name}", default=1) for step in ("conv_stride", "dilation"))
        axis = Axis(self._size(f"fil_{name}"), self._size(f"in_{name}"), next(steps), next(steps), pad, pad)
        if not transposed:
            return axis
        extra = self._size(f"trans_output_pad_{name}", default=0, least=0)
        extent = (axis.input - 1) * axis.stride - 2 * pad + axis.span + extra
        return axis._replace(input=read_size("the transposed convolution's output", str(extent)))

    def _size(self, name: str, default: int | None = None, least: int = 1) -> int:
        if name in self._values:
            return read_size(f"--{name}", self._values[name], least)
        if default is None:
            letter = next(letter for letter, flag in _FLAGS.items() if flag == name)
            raise BadValue(f"the MIOpenDriver command has no -{letter} (--{name})")
        return default

    def _choice(self, name: str, *allowed: str) -> str:
        value = self._values.get(name, allowed[0])
        if value not in allowed:
            raise BadValue(f"--{name} is {quoted(value)}, and only {' or '.join(allowed)} is read")
        return value
