"""The TCP connection to the server: one JSON object a line."""

import json
import select
import socket
import time
from typing import Any

PORT = 29500
TRAINER_RANK, SERVER_RANK = 0, 1

Message = dict[str, Any]


class Connection:
    def __init__(self, connected: socket.socket) -> None:
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connected
        self.lines = connected.makefile("rb")

    def send(self, **message: object) -> None:
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Message:
        line = self.lines.readline()
        if not line:
            raise EOFError("the peer closed the connection")
        message: Message = json.loads(line)
        return message

    def closed_by_peer(self) -> bool:
        poller = select.poll()
        poller.register(self.socket, select.POLLRDHUP)
        return bool(poller.poll(0))

    def close(self) -> None:
        self.lines.close()
        self.socket.close()


def connect(host: str, port: int, seconds: float = 60) -> Connection:
    """Waits for a server that is still starting. Each read then has as long again."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return Connection(socket.create_connection((host, port), seconds))
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
