"""The op and device that a set of results belongs to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from engine.core.model import DeviceKind, Setup, Target
from engine.ops.base import Op


class WorkloadChoices(NamedTuple):
    """What the selectors need of a workload."""

    identity: object
    name: str
    op_names: Sequence[str]  # also of the calls that cannot be tuned
    dtypes: Sequence[str]
    ops: Sequence[Op]


@dataclass(frozen=True)
class SetupKey:
    """An op on a device. The window shows only the results whose key is the selected one."""

    op: str
    device: DeviceKind | None  # None while the search for a GPU goes on
    target: Target | None  # None if there is neither a GPU nor an emulator
    recorded: bool = field(default=False, compare=False)  # a GPU that this machine does not have
    location: str = field(default="", compare=False)  # the name of another machine, container or cluster
    fault: str = field(default="", compare=False)  # why no worker can run there
    workload: object = None  # the identity of the one that is listed
    name: str = field(default="", compare=False)  # of that workload

    @classmethod
    def of(cls, setup: Setup) -> SetupKey:
        return cls(setup.op, setup.device, setup.target)

    @property
    def of_session(self) -> SetupKey:
        """The key of the session that holds these results. All the ops of a workload share one."""
        return replace(self, op="") if self.workload else self

    @property
    def sweep_error(self) -> str:
        """Why nothing can be swept here; empty if it can."""
        if self.recorded:
            return f"These results were recorded on {self.target}, which this machine does not have."
        if self.fault:
            return f"Cannot run on {self.location}: {self.fault}" if self.location else self.fault
        if self.device == "gpu" and self.target is None:
            return (
                f"No GPU that can run {self.op} was found. Device > Remote or container… reaches another machine, "
                "and File > Open example session shows a recorded sweep."
            )
        return ""

    def badge(self) -> tuple[str, str]:
        """The tone and the words that name the device."""
        there = f" on {self.location}" * bool(self.location)
        if self.fault:
            return "error", f"Cannot run on {self.location or 'this machine'}"
        if self.device is None:
            return "plain", f"Looking for a GPU{there}…"
        if self.target is None:
            return "error", f"No GPU that can run {self.op}{there}"
        if self.device == "emulator":
            return "warning", f"Emulator of {self.target}{there}: outputs are checked, latencies are estimates"
        if self.recorded:
            return "good", f"Recorded on {self.target}: latencies were measured there"
        return "good", f"GPU {self.target}{there}: outputs are checked, latencies are measured"
