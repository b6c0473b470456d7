"""Servers as child processes that listen on loopback."""

import socket
import subprocess
from contextlib import ExitStack

from tests.support.waiting import wait_for

LOOPBACK = "127.0.0.1"


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class Server:
    """Runs for the length of a `with` block, and can be stopped and started inside it."""

    def __init__(self, command, *, ready, log, env=None):
        self._command = [str(word) for word in command]
        self._ready = ready
        self._env = env
        self.log = log

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, stdout=log, stderr=log, env=self._env, cwd=self.log.parent
            )
        try:
            wait_for(self._is_up, f"{self._command[0]}; see {self.log}", timeout=120, interval=0.2)
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _is_up(self):
        assert self._process.poll() is None, self.log.read_text()[-4000:]
        return self._ready()
