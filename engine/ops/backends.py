"""The builder of an op whose instances belong to several back ends."""

from collections.abc import Callable, Hashable, Mapping, Sequence

from engine.compiler.toolchain import BuildError
from engine.core.errors import UserError
from engine.core.model import Candidate, Case
from engine.ops.base import Backend, Builder, Built, Environment


class MixedBuilder(Builder):
    """Gives each call to its back end's builder. A further back end that has no compiler stops none of the others."""

    def __init__(
        self, own: Builder, backends: Mapping[str, Backend], environment: Environment, report: Callable[[str], None]
    ) -> None:
        self.own, self._others, remarks = own, dict[str, Builder](), []
        for name, backend in backends.items():
            try:
                self._others[name] = backend.builder(environment, report)
            except UserError as error:
                self._others[name] = _Absent(f"there is no {backend.title} to compile it with")
                remarks.append(f"{backend.title}'s candidates are left out: {str(error).rstrip('.')}.")
        self.left_out = tuple(name for name, builder in self._others.items() if isinstance(builder, _Absent))
        self.remark = " ".join(remarks)
        self.versions = {key: value for each in (own, *self._others.values()) for key, value in each.versions.items()}

    def variant(self, case: Case, candidate: Candidate) -> Hashable:
        return self._builder(candidate).variant(case, candidate)

    def build(self, calls: Sequence[tuple[Case, Candidate]]) -> list[Built]:
        built: dict[tuple[Case, Candidate], Built] = {}
        for builder in dict.fromkeys(self._builder(candidate) for _, candidate in calls):
            some = [call for call in calls if self._builder(call[1]) is builder]
            built.update(zip(some, builder.build(some), strict=True))
        return [built[call] for call in calls]

    def _builder(self, candidate: Candidate) -> Builder:
        return self._others.get(candidate.instance.backend, self.own)


class _Absent(Builder):
    def __init__(self, why: str) -> None:
        self.versions, self._why = {}, why

    def build(self, calls: Sequence[tuple[Case, Candidate]]) -> list[Built]:
        raise BuildError(self._why)  # and not a refusal, which would let any row displace a shipped one of this kernel
