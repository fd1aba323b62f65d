"""Passes frames between a guest's serial port and any number of exec clients."""
import itertools
import select
import socket

from . import frames
from .frames import Channel


class Relay:
    def __init__(self, port: Channel, listener: socket.socket) -> None:
        self.port = port
        self.listener = listener
        self.clients: dict[int, tuple[Channel, socket.socket]] = {}
        self.sessions = itertools.count(1)

    def serve(self) -> None:
        """Returns when QEMU has closed the port."""
        while True:
            ready = self.wait()
            if self.listener.fileno() in ready:
                connection, _ = self.listener.accept()
                connection.setblocking(False)
                self.clients[next(self.sessions)] = (Channel(connection.fileno()), connection)
            for session, (client, _) in list(self.clients.items()):
                if client.descriptor in ready:
                    self.pass_in(session, client)
            if self.port.descriptor in ready and not self.pass_out():
                return

    def wait(self) -> set[int]:
        poll = select.poll()
        poll.register(self.listener, select.POLLIN)
        for channel in (self.port, *(client for client, _ in self.clients.values())):
            channel.flush()
            poll.register(channel.descriptor, select.POLLIN | (select.POLLOUT if channel.unsent else 0))
        return {descriptor for descriptor, _ in poll.poll()}

    def pass_in(self, session: int, client: Channel) -> None:
        received = client.receive()
        if received is None:
            self.port.send(session, frames.GONE)
            self.clients.pop(session)[1].close()
        for _, kind, number, payload in received or []:
            self.port.send(session, kind, number, payload)

    def pass_out(self) -> bool:
        received = self.port.receive()
        for frame in received or []:
            if frame[0] in self.clients:
                self.clients[frame[0]][0].send(*frame)
        return received is not None
