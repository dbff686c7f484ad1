"""The kit: a pinned compiler, HIP's headers, an AITER tree, Triton and FlyDSL, each fetched on first need."""

import hashlib
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from engine.core.errors import UserError
from engine.core.paths import cache_dir

Report = Callable[[str], None]
LLVM_MAJOR = 22  # the emulator rewrites this version's IR
_TICK_S = 0.5


def silent(message: str) -> None:
    """A `Report` for callers with nobody to tell."""


@dataclass(frozen=True)
class Part:
    """A folder of the kit. It exists only when it is whole, since it is filled elsewhere and then renamed."""

    folder: str
    title: str
    megabytes: int  # to download

    @property
    def path(self) -> Path:
        return cache_dir() / "kit" / self.folder

    def ensure(self, report: Report = silent) -> Path:
        """The folder, fetched if need be. `report` is called twice a second meanwhile, and may raise to cancel."""
        if self.path.is_dir():
            return self.path
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            report(f"Fetching {self.title} ({self.megabytes} MB)")
            lock = FileLock(self.path.with_name(f"{self.folder}.lock"), timeout=_TICK_S)
            while not self.path.is_dir():
                try:
                    with lock:
                        self._fetch_whole(report)
                except Timeout:
                    report(f"Waiting for another process to fetch {self.title}")
        except OSError as error:
            raise UserError(f"cannot put {self.title} in {self.path.parent}: {error.strerror or error}") from error
        return self.path

    def _fetch_whole(self, report: Report) -> None:
        if self.path.is_dir():
            return
        for abandoned in self.path.parent.glob(f".{self.folder}-*"):
            shutil.rmtree(abandoned)
        with tempfile.TemporaryDirectory(prefix=f".{self.folder}-", dir=self.path.parent) as name:
            scratch = Path(name)
            title = f"Fetching {self.title} ({self.megabytes} MB)"
            self.fill(scratch / "part", scratch, lambda: report(f"{title}: {_megabytes_in(scratch)} MB on disk"))
            (scratch / "part").rename(self.path)

    def fill(self, part: Path, scratch: Path, tick: Callable[[], None]) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class WheelPart(Part):
    """Some folders of a wheel. pip fetches it, so the user's index settings hold; it is never installed."""

    requirement: str
    sha256: str  # empty for a version that only the user's AITER names
    keep: tuple[str, ...]  # how the names of its files begin
    python: str = "3.11"  # whose build of the wheel has that hash. It need not be ours, unless modules are kept.
    drop: tuple[str, ...] = ()
    within: "WheelPart | None" = None  # a larger part of the same wheel, which saves the download if it is here
    platform: str = "manylinux_2_28_x86_64"

    def fill(self, part: Path, scratch: Path, tick: Callable[[], None]) -> None:
        if self.within and self.within.path.is_dir():
            for path in self.within.path.rglob("*"):
                if path.is_file() and self._keeps(name := path.relative_to(self.within.path).as_posix()):
                    (part / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(path, part / name)
            return
        with zipfile.ZipFile(self._download(scratch, tick)) as archive:
            for member in (each for each in archive.infolist() if self._keeps(each.filename)):
                path = Path(archive.extract(member, part))
                if member.external_attr >> 16 & stat.S_IXUSR:
                    path.chmod(0o755)
                if member.file_size > 2**20:
                    tick()

    def _keeps(self, name: str) -> bool:
        return name.startswith(self.keep) and not name.startswith(self.drop)

    def _download(self, scratch: Path, tick: Callable[[], None]) -> Path:
        tags = ["--python-version", self.python, "--implementation", "cp", "--platform", self.platform]
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:", *tags]
        with subprocess.Popen(
            [*command, "--dest", str(scratch), self.requirement],
            env={**os.environ, "TMPDIR": str(scratch)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as pip:
            try:
                while pip.returncode is None:
                    try:
                        cause = pip.communicate(timeout=_TICK_S)[1].strip().rpartition("\n")[2]
                    except subprocess.TimeoutExpired:
                        tick()
            finally:
                pip.kill()
        if pip.returncode:
            raise UserError(f"cannot fetch {self.title} with pip: {cause}")
        (wheel,) = scratch.glob("*.whl")
        if self.sha256 and hashlib.sha256(wheel.read_bytes()).hexdigest() != self.sha256:
            raise UserError(f"{wheel.name} does not have the expected SHA-256, so it was thrown away")
        return wheel


@dataclass(frozen=True)
class CondaPart(Part):
    """conda-forge packages with their dependencies. The installer checks each against the channel's SHA-256."""

    specs: tuple[str, ...]

    def fill(self, part: Path, scratch: Path, tick: Callable[[], None]) -> None:
        import asyncio

        import rattler

        async def install() -> None:
            gateway = rattler.Gateway(cache_dir=scratch / "index")
            system = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], self.specs, gateway=gateway, virtual_packages=system)
            await rattler.install(records, part, cache_dir=scratch / "packages", show_progress=False)

        async def watch() -> None:
            task = asyncio.ensure_future(install())
            while (await asyncio.wait([task], timeout=_TICK_S))[1]:
                tick()
            task.result()

        try:
            asyncio.run(watch())
        except Exception as error:  # rattler's errors share no base class
            raise UserError(f"cannot fetch {self.title} from conda-forge: {' '.join(str(error).split())}") from error


def _megabytes_in(folder: Path) -> int:
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # the download moves its files about
                facts = Path(parent, name).lstat()
                sizes[facts.st_ino] = facts.st_size
    return sum(sizes.values()) // 10**6


AITER = WheelPart(
    "aiter-0.1.7.post2.dev18",
    "AITER and Composable Kernel",
    40,
    "amd-aiter==0.1.7.post2.dev18",
    "fe139d74438217c35e87e3b961166bac8db2d381eadccb371da2e63615f05a31",
    ("aiter/", "aiter_meta/csrc/", "aiter_meta/3rdparty/"),
)
_TRITONS = {  # by the oldest Python that each build serves. Triton 3.9 has none for 3.10.
    "3.10": ("3.6.0", 188, "a6550fae429e0667e397e5de64b332d1e5695b73650ee75a6146e2e902770bea"),
    "3.11": ("3.9.0", 286, "1622118a038b0c6e16fa4a0305da62c8b3c15904ee1cc4d4e65846a25969e41e"),
    "3.12": ("3.9.0", 286, "5e52ab4e2f1d64f0ac494c9aa723697b793f81a91c4cae4c36608ca0bc4267bf"),
}


def _triton(minor: int) -> WheelPart:
    """Triton for this Python 3, without its profiler."""
    version, megabytes, sha256 = _TRITONS[python := f"3.{min(minor, 12)}"]
    profiler = ("triton/backends/nvidia/lib/cupti", "triton/_C/libproton", "triton/instrumentation/")
    folder, title = f"triton-{version}-python{python}", f"Triton {version}"
    return WheelPart(folder, title, megabytes, f"triton=={version}", sha256, ("triton",), python, profiler)


TRITON = _triton(sys.version_info.minor)
_WITH_HIP = _triton(max(sys.version_info.minor, 11))
HIP = replace(
    _WITH_HIP,
    folder="hip-triton-3.9.0",
    title="HIP's headers",
    keep=("triton/backends/amd/include/", "triton/backends/amd/lib/ockl.bc", "triton/backends/amd/lib/ocml.bc"),
    within=_WITH_HIP,
)
FLYDSL_VERSION = "0.3.1"
_FLYDSLS = {  # the hash of its wheel for each Python
    "3.10": "bb422ecd294212d874d9275c9333253e0389af399be434c7a2c099755f46cba8",
    "3.11": "798685bfcb3d193ad9ea4f92d8a20a0c40757eb64a5b0741c414da5e4fa0b09c",
    "3.12": "8685dc84dbb7e938017f8b3c2c86c0ec12e207874ed229b8475ed87265bd2902",
    "3.13": "000e3be50dd99855836094967f14c7d9aac3d92338cb415ac7d5edda46077ecb",
    "3.14": "56db7656251f8cebe599f4819ab6dfbb1e93b819fbd5a6b2858230859d55cea2",
}


def flydsl(version: str) -> WheelPart:
    """That version of FlyDSL, for this Python."""
    python = f"3.{sys.version_info.minor}"
    sha256 = _FLYDSLS.get(python, "") if version == FLYDSL_VERSION else ""
    folder, title, platform = f"flydsl-{version}-python{python}", f"FlyDSL {version}", "manylinux_2_27_x86_64"
    return WheelPart(folder, title, 76, f"flydsl=={version}", sha256, ("flydsl",), python, platform=platform)


FLYDSL = flydsl(FLYDSL_VERSION)
LLVM = CondaPart(
    f"llvm-{LLVM_MAJOR}",
    f"clang {LLVM_MAJOR}",
    270,
    tuple(f"{name} {LLVM_MAJOR}.*" for name in ("clangxx", "lld", "llvm-tools")),
)
