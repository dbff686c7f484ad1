"""A `Tune`'s checks before any work is spent on it, and the session that it works in until it has a bundle."""

from pathlib import Path

from engine.bundle.folder import SESSION, is_bundle, require_bundle_folder
from engine.core.commands import Options, Tune, UseSession
from engine.core.errors import UserError
from engine.core.files import require_writable
from engine.core.workload import Workload
from engine.ops import load_op
from engine.workflows.sweep_request import require_reachable, require_tiles


def tune_request(workload: Workload, options: Options, err_ratio: float | None = None, every: bool = False) -> Tune:
    """The engine's command, or `UserError`. With `every`, the entries that are tuned already are swept too."""
    require_reachable(options)
    if not workload.entries:
        raise UserError(f"{workload.name}: has nothing to tune")
    require_tiles([load_op(op) for op in dict.fromkeys(e.op for e in workload.entries if not e.unsupported)], options)
    return Tune(workload, options, err_ratio, frozenset(workload.entries) if every else None)


def working_session(bundle: Path, named: Path | None) -> UseSession:
    """The session that the user has named, or else one beside the bundle. A new one starts from the bundle's own.

    The bundle's session is never written in place, so it always agrees with the bundle's tables.
    """
    require_bundle_folder(bundle)
    real = bundle.resolve()
    if named and named.resolve().is_relative_to(real):
        raise UserError(f"{named}: lies in the bundle, which keeps a session of its own: leave out --session")
    path = named or real.with_name(f"{real.name}.unfinished.ckw")
    require_writable(path)
    resumes = is_bundle(bundle) and (bundle / SESSION).is_file() and not path.exists()
    return UseSession(path, bundle / SESSION if resumes else None)
