"""Where results come from: an op on a device. The window shows only the results of the place that is selected."""

from __future__ import annotations

from dataclasses import dataclass, field

from engine.model import DeviceKind, Setup, Target


@dataclass(frozen=True)
class Place:
    op: str
    device: DeviceKind | None  # None while the search for a GPU goes on
    target: Target | None  # None if the op needs a GPU and there is none
    recorded: bool = field(default=False, compare=False)  # a GPU that this machine does not have

    @classmethod
    def of(cls, setup: Setup) -> Place:
        return cls(setup.op, setup.device, setup.target)

    @property
    def obstacle(self) -> str:
        """Why nothing can be swept here; empty if it can."""
        if self.recorded:
            return f"These results were recorded on {self.target}, which this machine does not have."
        if self.device == "gpu" and self.target is None:
            return f"No GPU that can run {self.op} was found. File > Open example session shows a recorded sweep."
        return ""

    def badge(self) -> tuple[str, str]:
        """The tone and the words that name the device."""
        if self.device is None:
            return "plain", "Looking for a GPU…"
        if self.target is None:
            return "error", f"No GPU that can run {self.op}"
        if self.device == "emulator":
            return "warning", f"Emulator of {self.target}: outputs are checked, latencies are estimates"
        if self.recorded:
            return "good", f"Recorded on {self.target}: latencies were measured there"
        return "good", f"GPU {self.target}: outputs are checked, latencies are measured"
