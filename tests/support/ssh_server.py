"""A real sshd on loopback, with keys and configuration of its own, behind a wire that can be cut."""

import os
import shlex
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.sweeps import wait_for

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


class Wire:
    def __init__(self, port):
        self._listener, self._ends, self._frozen = socket.create_server(("127.0.0.1", 0)), [], set()
        self.port, self.connections = self._listener.getsockname()[1], 0
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def cut(self):
        for end in self._ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def freeze(self):
        """What is connected now carries nothing more, and neither side is told."""
        self._frozen.update(self._ends)

    def close(self):
        self._ends.append(self._listener)
        self.cut()
        for end in self._ends:
            end.close()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                pair = [self._listener.accept()[0], socket.create_connection(("127.0.0.1", port))]
                self._ends += pair
                self.connections += 1
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and source not in self._frozen:
                sink.sendall(data)
            if source not in self._frozen:
                sink.shutdown(socket.SHUT_WR)


@contextmanager
def serving(folder, environment):
    """The host `server` has this environment, for the `ssh` that is put in `folder`. The host `stranger` is the same
    one with no known key.
    """
    if not (SSHD and shutil.which("ssh")):
        pytest.skip("OpenSSH's server is not installed")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # it insists on this, as root
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    variables = shlex.join(f"{name}={value}" for name, value in environment.items())
    (folder / "enter").write_text(f'echo "Welcome!"; exec env {variables} sh -c "$SSH_ORIGINAL_COMMAND"\n')
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\n"
        f"StrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nForceCommand sh {folder}/enter\n"
    )
    wire, log = Wire(port), folder / "sshd.log"
    (folder / "known").write_text(f"server {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"Host server stranger\nHostName 127.0.0.1\nPort {wire.port}\nIdentityFile {folder}/user\nIdentitiesOnly yes\n"
        f"IdentityAgent none\nUserKnownHostsFile {folder}/known\nStrictHostKeyChecking yes\n"
        "Host server\nHostKeyAlias server\n"
    )
    (folder / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/config "$@"\n')
    (folder / "ssh").chmod(0o755)
    with subprocess.Popen([SSHD, "-D", "-f", folder / "sshd_config", "-E", log]) as server:
        try:
            wait_for(lambda: server.poll() is not None or (log.exists() and "listening" in log.read_text()))
            assert server.poll() is None, log.read_text()
            yield wire
        finally:
            wire.close()
            server.terminate()
