"""Starting a watcher, and the socket to it."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import subprocess
import sys
import threading

from .. import protocol, yama

_DRAIN_SECONDS = 0.05


class Link:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._unsent = bytearray()
        self._lock = threading.RLock()
        self._unpacker = protocol.Unpacker()
        with theirs:
            self.pid = _start_watcher(theirs)
        self._socket.setblocking(False)
        yama.allow_tracer(self.pid)

    @property
    def backlog(self) -> int:
        return len(self._unsent)

    def send(self, data: bytes) -> None:
        """Waits only briefly, and only if the socket is full. What does not fit goes with the next message."""
        with self._lock:
            backlog = len(self._unsent)
            self._flush(0)
            is_stuck = 0 < backlog == len(self._unsent)
            self._unsent += data
            self._flush(0 if is_stuck else _DRAIN_SECONDS)

    def receive(self) -> list[protocol.Message] | None:
        """Blocks until something happens. None once the watcher has gone."""
        poller = select.poll()
        poller.register(self._socket, select.POLLIN | (select.POLLOUT if self._unsent else 0))
        poller.poll()
        with self._lock:
            self._flush(0)
        try:
            data = self._socket.recv(1 << 16)
        except BlockingIOError:
            return []
        except OSError:
            return None
        return self._unpacker.feed(data) if data else None

    def hang_up(self) -> None:
        """Ends the watcher, and wakes `receive`."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._lock:
            self._socket.close()

    def _flush(self, seconds: float) -> None:
        while self._unsent:
            try:
                del self._unsent[: self._socket.send(self._unsent, socket.MSG_NOSIGNAL)]
            except BlockingIOError:
                poller = select.poll()
                poller.register(self._socket, select.POLLOUT)
                if not poller.poll(1000 * seconds):
                    return
            except OSError:
                self._unsent.clear()


def _start_watcher(channel: socket.socket) -> int:
    """In a session of its own, out of an interrupt's reach; and through a shell, so that `os.wait()` never meets it."""
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    try:
        log = sys.stderr.fileno()  # ipykernel gives the server's log here, not the pipe that leads to the notebook.
    except (OSError, ValueError, AttributeError):
        log = subprocess.DEVNULL
    command = protocol.python_command("jupyter_hangwatch.watcher.loop")
    started = subprocess.run(
        ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 3<&- >/dev/null & echo $!', "sh", *command],
        stdin=channel.fileno(),
        stdout=subprocess.PIPE,
        stderr=log,
        cwd="/",
        env=environment,
        start_new_session=True,
        timeout=10,
        check=True,
    )
    return int(started.stdout)
