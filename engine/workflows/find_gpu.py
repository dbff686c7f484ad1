"""Which AMD GPU a machine has, for a caller that has no engine running."""

from engine.core.commands import FindGpu, Options, Quit
from engine.core.errors import UserError
from engine.core.events import Event, GpuFound
from engine.core.location import HERE
from engine.core.model import Target
from engine.devices.driver import has_driver


def amd_gpu_here() -> Target | None:
    """This machine's AMD GPU, or None. A worker finds it, since that takes torch."""
    return amd_gpu_at(Options()) if has_driver(amd=True) else None


def amd_gpu_at(options: Options) -> Target | None:
    from engine.scheduler.engine import Engine

    found: list[GpuFound] = []

    def hear(event: Event) -> None:
        found.append(event if isinstance(event, GpuFound) else GpuFound(None))
        engine.post(Quit())

    engine = Engine(hear)
    engine.post(FindGpu(options))
    engine.serve()
    if found[0].error and options.location != HERE:
        raise UserError(found[0].error)
    gpus = (gpu for number, gpu in enumerate(found[0].gpus) if number in options.gpus or not options.gpus)
    return next((gpu for gpu in gpus if gpu.amd), None)
