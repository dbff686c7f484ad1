"""The offload bundle: the container in which HIP's runtime looks for a GPU's code object."""

import struct

_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
ALIGNMENT = 4096


def offload_bundle(code_object: bytes, arch: str) -> bytes:
    """The format is that of clang-offload-bundler, which not every clang comes with. The host's entry is empty."""
    entries = ((b"host-x86_64-unknown-linux-gnu-", 0), (f"hipv4-amdgcn-amd-amdhsa--{arch}".encode(), len(code_object)))
    header = _MAGIC + struct.pack("<Q", len(entries))
    for name, size in entries:
        header += struct.pack("<3Q", ALIGNMENT, size, len(name)) + name
    return header.ljust(ALIGNMENT, b"\0") + code_object
