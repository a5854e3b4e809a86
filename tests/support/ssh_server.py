"""OpenSSH's own server on a loopback port, with throw-away keys, and a slow link to put before it.

For a user other than root, sshd opens a terminal only where /dev/pts is mounted with the usual `gid` of the tty group.
"""

import os
import pwd
import select
import shlex
import shutil
import socket
import subprocess
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from tests.support.terminal import PATIENCE, Terminal

HOST = "127.0.0.1"
SLOW = 256_000 // 8  # bytes a second
_PASSED_ON = ("TOKENWALK_", "HF_", "XDG_", "LC_", "LANG", "HOME", "PATH")


def find(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"]))
    assert path, f"{name} is not installed; on Debian: apt-get install openssh-server openssh-client tmux"
    return os.path.abspath(path)


class SshServer:
    def __init__(self, folder):
        self.folder = Path(folder)

    def __enter__(self):
        folder = self.folder
        for key in ("host", "client"):
            subprocess.run([find("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known_hosts").write_text(f"test {(folder / 'host.pub').read_text()}")
        with socket.create_server((HOST, 0)) as probe:
            self.port = probe.getsockname()[1]
        (folder / "sshd_config").write_text(
            f"""
            ListenAddress {HOST}:{self.port}
            HostKey "{folder}/host"
            AuthorizedKeysFile "{folder}/client.pub"
            AuthenticationMethods publickey
            PidFile none
            StrictModes no
            UsePAM no
            PermitUserRC no
            DisableForwarding yes
            SetEnv "HOME={folder}"
            """
        )
        if os.geteuid() == 0:  # only then does sshd need the empty folder that its service would make
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
        log = folder / "sshd.log"
        log.touch()
        self._process = subprocess.Popen([find("sshd"), "-D", "-f", folder / "sshd_config", "-E", log])
        end = time.monotonic() + PATIENCE
        while "Server listening" not in log.read_text():
            if self._process.poll() is not None or time.monotonic() > end:
                self.__exit__()
                raise AssertionError(f"sshd did not start:\n{log.read_text()}")
            time.sleep(0.02)
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def client(self, command, *, port=None, terminal=True):
        """The ssh command line that runs `command` with this process's folders and locale."""
        options = {
            "IdentityFile": f'"{self.folder}/client"',
            "IdentitiesOnly": "yes",
            "IdentityAgent": "none",
            "UserKnownHostsFile": f'"{self.folder}/known_hosts"',
            "GlobalKnownHostsFile": "/dev/null",
            "HostKeyAlias": "test",
            "StrictHostKeyChecking": "yes",
            "BatchMode": "yes",
            "Compression": "no",
            "User": pwd.getpwuid(os.geteuid()).pw_name,
            "Port": port or self.port,
        }
        variables = [f"{name}={value}" for name, value in os.environ.items() if name.startswith(_PASSED_ON)]
        remote = f"echo $$ > {shlex.quote(str(self.folder / 'pid'))}; exec {shlex.join(['env', *variables, *command])}"
        flags = [f"-o{name}={value}" for name, value in options.items()]
        return [find("ssh"), "-F", "none", *flags, "-t" if terminal else "-T", HOST, shlex.join(["sh", "-c", remote])]

    def terminal(self, command, size=(120, 40), *, port=None):
        return Terminal(self.client(command, port=port), size)

    @property
    def remote_pid(self):
        """Of the latest command."""
        return int((self.folder / "pid").read_text())


class SlowLink:
    """A port that leads to another for one connection, at `SLOW` each way. Like a real link, it buffers the rest."""

    def __init__(self, port):
        self.backlog = 0.0  # the most seconds that a byte has had to wait for those before it
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._serve, args=(port,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.close()

    def _serve(self, port):
        with suppress(OSError), self._listener.accept()[0] as near, socket.create_connection((HOST, port)) as far:
            threading.Thread(target=self._carry, args=(near, far), daemon=True).start()
            self._carry(far, near)

    def _carry(self, source, sink):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        waiting, clear_at, ended = deque(), 0.0, False
        with suppress(OSError, ValueError):  # the other direction has closed both sockets
            while waiting or not ended:
                pause = max(waiting[0][0] - time.monotonic(), 0) if waiting else None
                if select.select([] if ended else [source], [], [], pause)[0]:
                    data, now = source.recv(1024), time.monotonic()
                    ended, clear_at = not data, max(clear_at, now) + len(data) / SLOW
                    self.backlog = max(self.backlog, clear_at - now)
                    waiting.append((clear_at, data))
                else:
                    sink.sendall(waiting.popleft()[1])
            sink.shutdown(socket.SHUT_RDWR)
