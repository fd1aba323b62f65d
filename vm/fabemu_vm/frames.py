"""What the exec client and the agent in a guest say to each other, by way of the supervisor.

All sessions share one serial port. So that a slow reader stalls only its own session, each side stops sending a
session's data once WINDOW bytes of it are unacknowledged.
"""
import marshal
import os
import struct

SOCKET = "exec.sock"
WINDOW = 256 * 1024
CHUNK = 64 * 1024

READY = 0   # Agent, once: the guest takes programs.
START = 1   # Client: a Request.
DATA = 2    # Either: bytes of the stream that the number names. None at all end the standard input.
TAKEN = 3   # Either: that number of bytes has been passed on.
CLOSE = 4   # Client: nobody reads the stream of that number any more.
SIGNAL = 5  # Client: a signal for the program, or if negative for its process group.
RESIZE = 6  # Client: the terminal's struct winsize.
EXIT = 7    # Agent, last: the exit status.
GONE = 8    # Supervisor: the client has gone.

HEADER = struct.Struct("<IBiI")
Frame = tuple[int, int, int, bytes]  # Session, kind, number, payload. The supervisor fills in the session.


class Request:
    """A program to start, and what it inherits."""

    words: list[bytes]
    environment: dict[bytes, bytes]
    folder: bytes
    umask: int
    ignored_signals: list[int]
    terminal_size: bytes | None
    errors_join_output: bool

    def encode(self) -> bytes:
        # Both ends run the same Python, and marshal is the one codec that costs the guest no time to import.
        return marshal.dumps(vars(self))

    @staticmethod
    def decode(payload: bytes) -> "Request":
        request = Request()
        vars(request).update(marshal.loads(payload))
        return request


def encode(session: int, kind: int, number: int = 0, payload: bytes = b"") -> bytes:
    return HEADER.pack(session, kind, number, len(payload)) + payload


class Channel:
    """Frames over a descriptor. If it does not block, what cannot be written yet waits in `unsent`."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.unsent = bytearray()
        self.unparsed = bytearray()

    def send(self, session: int, kind: int, number: int = 0, payload: bytes = b"") -> None:
        self.unsent += encode(session, kind, number, payload)

    def flush(self) -> None:
        try:
            while self.unsent:
                del self.unsent[:os.write(self.descriptor, self.unsent)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self.unsent.clear()

    def receive(self) -> list[Frame] | None:
        """The frames that one read completes, or None if the other end has closed."""
        try:
            data = os.read(self.descriptor, CHUNK)
        except BlockingIOError:
            return []
        except ConnectionError:
            return None
        if not data:
            return None
        self.unparsed += data
        frames = []
        while len(self.unparsed) >= HEADER.size:
            session, kind, number, length = HEADER.unpack_from(self.unparsed)
            end = HEADER.size + length
            if len(self.unparsed) < end:
                break
            frames.append((session, kind, number, bytes(self.unparsed[HEADER.size:end])))
            del self.unparsed[:end]
        return frames


def socket_address(folder: int) -> str:
    """The exec socket's name by way of its open folder, whose own path may be too long for a sockaddr_un."""
    return f"/proc/self/fd/{folder}/{SOCKET}"
