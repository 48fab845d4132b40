"""Sockets and pipes between our own processes.

Windows' Python has no Unix sockets, so these are TCP on loopback. A file in the private folder holds each port, and the
secret without which it cannot be used.
"""

from __future__ import annotations

import contextlib
import hmac
import os
import secrets
import select
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

SEND_FLAGS = 0
_LOOPBACK = "127.0.0.1"


def temporary_folders() -> list[str]:
    return [tempfile.gettempdir()]


def _publish(path: str, address: object, secret: str) -> None:
    Path(f"{path}.new").write_text(f"{address} {secret}")
    os.replace(f"{path}.new", path)


class _Listener(socket.socket):
    def __init__(self) -> None:
        super().__init__()
        self.secret = secrets.token_hex(16)

    def accept(self) -> tuple[socket.socket, Any]:
        while True:
            connection, address = super().accept()
            connection.settimeout(2)
            with contextlib.suppress(OSError):
                if hmac.compare_digest(connection.recv(len(self.secret)), self.secret.encode()):
                    connection.settimeout(None)
                    return connection, address
            connection.close()


def listen_locally(path: str) -> socket.socket:
    listener = _Listener()
    listener.bind((_LOOPBACK, 0))
    listener.listen(32)
    _publish(path, listener.getsockname()[1], listener.secret)
    return listener


def connect_locally(path: str, seconds: float | None = None) -> socket.socket:
    port, secret = Path(path).read_text().split()
    connection = socket.create_connection((_LOOPBACK, int(port)), seconds)
    connection.sendall(secret.encode())
    return connection


def peer_pid(connection: socket.socket) -> int:
    return 0


def join_from_kernel(queue: Any, path: str) -> Callable[[], None]:
    """The kernel listens. CurveZMQ admits only a peer that knows its public key, which is therefore the secret."""
    import zmq

    public, queue.curve_secretkey = zmq.curve_keypair()
    queue.curve_server = True
    queue.bind(f"tcp://{_LOOPBACK}:*")
    address = queue.last_endpoint.decode()
    with contextlib.suppress(OSError):  # The watcher then fails to start, and says why.
        _publish(path, address, public.decode())
    return lambda: queue.unbind(address)


def join_from_watcher(queue: Any, path: str) -> None:
    import zmq

    address, secret = Path(path).read_text().split()
    queue.curve_publickey, queue.curve_secretkey = zmq.curve_keypair()
    queue.curve_serverkey = secret.encode()
    queue.connect(address)


def wait_for_socket(connection: socket.socket, seconds: float, *, to_read: bool, to_write: bool) -> bool:
    """It allocates nothing that could start the collector, as `selectors` would."""
    number = connection.fileno()
    try:
        if sys.platform == "win32":
            return select.select([number] * to_read, [number] * to_write, [], seconds) != ([], [], [])
        poller = select.poll()
        poller.register(number, select.POLLIN * to_read | select.POLLOUT * to_write)
        return bool(poller.poll(1000 * seconds))
    except (OSError, ValueError):  # It has been closed, as the caller will find.
        return True


def is_readable(pipe: IO[bytes], seconds: float) -> bool:
    if sys.platform != "win32":
        return bool(select.select([pipe], [], [], seconds)[0])
    import _winapi
    import msvcrt

    deadline = time.monotonic() + seconds
    with contextlib.suppress(BrokenPipeError):  # That is the end.
        while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe.fileno()))[0]:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.01)
    return True
