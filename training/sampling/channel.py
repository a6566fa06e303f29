"""Arrays between two processes of one Linux host, through shared memory.

The memory has no name and is not in /dev/shm. It ends with the last process that maps it, however
that one ends, and a container's small /dev/shm does not limit it.
"""

import json
import mmap
import os
import socket
import struct
from typing import Any

import numpy as np

from covey.core.jit import Array

_ALIGNMENT, _LONGEST_HEADER = 64, 2**16


def new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def is_own_user(connection: socket.socket) -> bool:
    """A socket with no file has no permissions, so each end asks who the other is."""
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return struct.unpack("iII", peer)[1] == os.geteuid()


class Channel:
    """The ends take turns. Each writes into a block of its own, which grows as needed."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._outgoing: Any = bytearray()
        self._incoming: Any = bytearray()

    def send(self, header: dict[str, Any], arrays: dict[str, Array]) -> None:
        layout, size, files = {}, 0, []
        for name, array in arrays.items():
            layout[name] = array.shape, array.dtype.str, size
            size += array.nbytes + -array.nbytes % _ALIGNMENT
        try:
            if size > len(self._outgoing):
                files.append(os.memfd_create("covey"))
                os.ftruncate(files[0], 2 * size)
                self._outgoing = mmap.mmap(files[0], 0)
            for name, view in _views(self._outgoing, layout).items():
                view[...] = arrays[name]
            socket.send_fds(self.socket, [json.dumps([header, layout]).encode()], files)
        finally:
            for file in files:
                os.close(file)

    def receive(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The arrays are good until the next `send`."""
        message, files, *_ = socket.recv_fds(self.socket, _LONGEST_HEADER, 1)
        for file in files:
            self._incoming = mmap.mmap(file, 0)
            os.close(file)
        if not message:
            raise ConnectionResetError("the other process has ended")
        header, layout = json.loads(message)
        return header, _views(self._incoming, layout)


def _views(block: Any, layout: dict[str, Any]) -> dict[str, Array]:
    return {name: np.ndarray(shape, kind, block, at) for name, (shape, kind, at) in layout.items()}
