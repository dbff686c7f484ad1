"""What a worker does with each job. Anything slow to import is imported by the first job that needs it."""

from __future__ import annotations

import importlib.metadata
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from engine.compiler import cache
from engine.compiler.aiter_tree import locate_tree, open_tree
from engine.compiler.facts import facts_of
from engine.compiler.toolchain import BuildError
from engine.core.commands import FindGpu, Inspect, Options
from engine.core.errors import UserError
from engine.core.events import Forecast, GpuFound, Inspected, Preparing
from engine.core.model import Candidate, Case, DeviceKind, Setup, Status, Target
from engine.core.trust import EVENTS, PROFILER, TIMER, by_events
from engine.devices import detect
from engine.devices.batch import Measure
from engine.devices.driver import driver_version
from engine.estimator.history import best_times
from engine.ops import load_op
from engine.ops.base import Builder, Catalog, Environment
from engine.ops.validation import is_valid
from engine.search.rounds import BEST_OF_EACH
from engine.workers import artefacts as artefact_files
from engine.workers import jobs
from engine.workers.forecast import forecast, note_built

if TYPE_CHECKING:
    from engine.devices.bench import Bench
    from engine.search.proposer import Proposer
    from engine.workers.aiter_process import AiterProcess
    from engine.workers.aiter_service import AiterService

_BEAT_S = 0.5

Send = Callable[[jobs.Reply], None]
Versions = Mapping[str, str]
Call = tuple[Case, Candidate]


class OpContext:
    """A worker's catalog, builder and bench for one set of options, each made when it is first needed."""

    def __init__(self, options: Options, device: DeviceKind, target: Target, send: Send) -> None:
        self.options, self.op, self._report = options, load_op(options.op), lambda message: send(Preparing(message))
        self.environment = Environment(open_tree(options.aiter, options.ck, self._report), target, device)

    @cached_property
    def catalog(self) -> Catalog:
        catalog = self.op.catalog(self.environment.tree, self.environment.target)
        catalog.add_tiles(self.options.tiles)
        return catalog

    @cached_property
    def proposer(self) -> Proposer:
        from engine.search.proposer import Proposer

        history = best_times(self.op.name, self.environment.target, BEST_OF_EACH, partial(is_valid, self.op))
        return Proposer(self.catalog.wide_space, history)

    @cached_property
    def builder(self) -> Builder:
        return self.op.builder(self.environment, self._report)

    @cached_property
    def bench(self) -> Bench:
        if self.environment.device == "gpu":
            from engine.devices.gpu import GpuBench

            return GpuBench(self.environment, self.options)
        from engine.devices.emulator import EmulatorBench

        return EmulatorBench(self.environment, self.options)

    def build(self, calls: Sequence[Call]) -> dict[Call, tuple[Status, str]]:
        try:
            built = dict(zip(calls, self.builder.build(calls), strict=True))
        except BuildError as error:
            variants: dict[Hashable, list[Call]] = {}
            if len({self.op.build_unit(*call) for call in calls}) == 1:  # the engine retries several one by one
                for call in calls:
                    variants.setdefault(self.builder.variant(*call), []).append(call)
            if len(variants) > 1:  # one specialisation may be broken, and the others sound
                return {call: outcome for some in variants.values() for call, outcome in self.build(some).items()}
            return dict.fromkeys(calls, (Status.BUILD_FAILED, str(error)))
        units = {self.op.build_unit(*call): each.artefact for call, each in built.items() if each.artefact}
        for unit, artefact in units.items():
            note_built(self.op, self.environment, unit, artefact)
        return {
            call: (Status.UNSUPPORTED, each.unsupported) if each.unsupported else (Status.OK, each.artefact)
            for call, each in built.items()
        }

    def catalog_versions(self) -> Versions:
        return {"table of instances": cache.digest([each.params for each in self.catalog.instances])[:12]}

    def bench_versions(self, gpus: Sequence[int] = ()) -> Versions:
        try:
            versions = {"torch": importlib.metadata.version("torch")}
        except importlib.metadata.PackageNotFoundError:
            raise UserError("torch is not installed: install the build for your GPU, or any for the emulator") from None
        if self.environment.device == "gpu":
            versions |= {"runtime": detect.gpu_runtime(), "driver": driver_version(self.environment.target.amd)}
            if self.environment.target.amd:
                versions[TIMER] = detect.gpu_timer(gpus)
        return versions


class Service:
    """Carries out jobs inside a worker process, and passes each reply to `send`."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._context: OpContext | None = None
        self._card: jobs.Card | None = None
        self._aiter: AiterProcess | None = None
        self._beat_at = 0.0

    def do(self, job: jobs.Job) -> None:
        match job:
            case FindGpu(options):
                gpus = detect.find_gpus()
                self._send(GpuFound(next(iter(gpus), None), gpus, options.location))
            case Inspect(artefact):
                self._send(Inspected(artefact, facts_of(artefact)))
            case jobs.EstimateCost():
                self._send(self._estimate_cost(job))
            case jobs.WarmUp(op):
                load_op(op).warm_up()
            case jobs.Audit():
                self._audit(job)
            case jobs.Describe():
                self._describe(job.options)
            case jobs.Rank():
                self._rank(job)
            case jobs.Propose(options, request, versions):
                self._send(self._matching(options, versions, OpContext.catalog_versions).proposer.propose(request))
            case jobs.Build():
                self._build(job)
            case jobs.HealthCheck():
                self._health_check(job)
            case Measure():
                self._measure(job)
            case _:
                self._aiter_service.do(job)

    @cached_property
    def _aiter_service(self) -> AiterService:
        from engine.workers.aiter_service import AiterService

        return AiterService(self._send)

    def _context_for(self, options: Options) -> OpContext:
        assert options.device and options.target
        if self._context is None or self._context.options != options:
            self._context = OpContext(options, options.device, options.target, self._send)
        return self._context

    def _matching(self, options: Options, expected: Versions, versions: Callable[[OpContext], Versions]) -> OpContext:
        """A context whose versions match the setup's, which another worker, perhaps on another node, described."""
        expected = {TIMER: PROFILER, **expected}
        for _ in range(2):  # ours may be from before a tree was changed
            found = versions(context := self._context_for(options))
            if not (key := next((name for name in found if expected.get(name, found[name]) != found[name]), "")):
                return context
            self._context = None
        raise UserError(f"the sweep began with {key} {expected[key]}, and a worker now finds {found[key]}")

    def _choose(self, options: Options) -> detect.DeviceChoice:
        return detect.choose(load_op(options.op), options, () if options.device == "emulator" else detect.find_gpus())

    def _estimate_cost(self, job: jobs.EstimateCost) -> Forecast:
        options = job.options
        if not locate_tree(options.aiter, options.ck).root.is_dir():
            raise UserError("the first sweep fetches AITER")
        device, target, gpus, _ = self._choose(options)
        context = self._context_for(Options(options.op, device, target, options.aiter, options.ck, tiles=options.tiles))
        return forecast(job, context.op, context.environment, context.catalog, len(gpus))

    def _audit(self, job: jobs.Audit) -> None:
        from engine.session.workload_json import audit_text, workload_from
        from engine.workers.auditing import audit_here

        gpus = () if job.options.device == "emulator" else detect.find_gpus()
        audit = audit_here(workload_from(job.workload), job.options, gpus, lambda text: self._send(Preparing(text)))
        self._send(jobs.AuditDone(audit_text(audit), audit.shipped))

    def _describe(self, options: Options) -> None:
        device, target, gpus, remark = self._choose(options)
        self._context = None  # the trees may have changed on disk
        options = options.settled(device, target, load_op(options.op).has_wide_space)
        if options.space == "wide" and device != "gpu":
            raise UserError(detect.WIDE_NEEDS_A_GPU)
        context = self._context_for(options)
        instances, dialect = tuple(context.catalog.instances), context.catalog.table_dialect  # before any compiler
        versions = {**context.bench_versions(gpus), **context.builder.versions}
        remark = f"{remark} {context.builder.remark}".strip()
        if versions.get(TIMER) == EVENTS:
            remark = f"{remark} {detect.BY_EVENTS}".strip()
        else:
            versions.pop(TIMER, None)
        setup = Setup(options.op, target, device, context.catalog.table_layout, options.err_ratio, versions)
        cards = tuple(jobs.Card(number, detect.gpu_name(number)) for number in gpus)
        tree, catalog = context.environment.tree, context.catalog_versions()
        # Events would count the time of AITER's Python between its kernels, and so flatter ours.
        installed = device == "gpu" and target.amd and tree.origin != "kit" and not by_events(setup)
        runs_aiter = installed and bool(context.op.public_function)
        rest = tree.version, context.builder.left_out, list(context.catalog.list_end or ()), runs_aiter
        self._send(jobs.Described(setup, instances, cards, remark, catalog, dialect, *rest))

    def _rank(self, job: jobs.Rank) -> None:
        catalog = self._matching(job.options, job.versions, OpContext.catalog_versions).catalog
        indices = {instance: index for index, instance in reversed(list(enumerate(catalog.instances)))}
        for plan in catalog.plans(job.problems, job.options.split_k):
            estimates = [
                [indices[each.candidate.instance], each.candidate.split_k, each.us, each.published_us, each.unsupported]
                for each in plan.estimates
            ]
            self._send(jobs.Ranked(replace(plan, estimates=()), estimates))

    def _build(self, job: jobs.Build) -> None:
        try:
            outcomes = self._matching(job.options, job.versions, lambda each: each.builder.versions).build(job.calls)
        except BuildError as error:  # in asking the compiler what it is
            raise UserError(f"the compiler does not work: {error}") from error
        except OSError as error:  # a full disk, say: the next build would fail too
            raise UserError(f"cannot build in the cache: {error}") from error
        self._send(jobs.Builds(tuple(outcomes[call] for call in job.calls)))

    def _health_check(self, job: jobs.HealthCheck) -> None:
        if job.options.device == "gpu":
            if (model := next(iter(detect.find_gpus()[job.gpu :]), None)) != job.options.target:
                raise UserError(f"the sweep is for {job.options.target}, and the worker finds {model or 'no GPU'}")
            card = jobs.Card(job.gpu, detect.gpu_name(job.gpu))
            if self._card not in (None, card):
                self._context = None  # its tensors are on the other
            self._card = card
            self._send(card)
            detect.use_gpu(job.gpu)
            if not (job.canary and self._aiter):  # a run begins, perhaps with another table or a mended AITER
                self._renew_aiter(job)
        bench = self._matching(job.options, job.versions, OpContext.bench_versions).bench
        if job.canary and not artefact_files.lacking([job.canary[1].artefact]):
            case, entry = job.canary
            for result in bench.measure(Measure(job.options, case, (entry,), timed=False), lambda _: None):
                if result.status is not Status.OK:
                    raise UserError(f"a kernel that passed before is now {result.status.value}: {result.reason}")

    def _renew_aiter(self, job: jobs.HealthCheck) -> None:
        from engine.workers.aiter_process import AiterProcess

        def beat() -> None:
            if time.monotonic() > self._beat_at + _BEAT_S:
                self._beat_at = time.monotonic()
                self._send(jobs.Waiting())

        if self._aiter:
            self._aiter.close()
        self._aiter = AiterProcess(job.options, job.gpu, job.tables, lambda text: self._send(Preparing(text)), beat)

    def _measure(self, job: Measure) -> None:
        if missing := artefact_files.lacking(entry.artefact for entry in job.entries):
            self._send(jobs.Missing(missing))
            return
        name = self._card.name if self._card and job.options.device == "gpu" else ""
        bench = self._context_for(job.options).bench
        bench.aiter = self._aiter
        for result in bench.measure(job, lambda entry: self._send(jobs.Began(entry))):
            self._send(replace(result, gpu=name))
