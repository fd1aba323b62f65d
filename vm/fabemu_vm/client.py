"""guest exec: stands in for a program that runs in a guest, with its streams, signals and exit status."""
import fcntl
import os
import select
import signal
import socket
import termios
import threading
import tty
from contextlib import suppress

from . import frames
from .failure import Failure

FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
SI_KERNEL = 0x80
BACKGROUND_CHECK_SECONDS = 0.2


def callers_environment() -> dict[bytes, bytes]:
    # Not os.environ, to which Python may have added a locale.
    with open("/proc/self/environ", "rb") as file:
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    passed = {name: value for name, _, value in entries
              if name and name != b"LD_PRELOAD" and not name.startswith(b"FABEMU_")}
    # The shared /tmp cannot resize a file that has been unlinked, which is how programs keep temporary ones.
    passed.setdefault(b"TMPDIR", b"/var/tmp")
    return passed


def terminal_size() -> bytes:
    return fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8))


def in_background() -> bool:
    """Whether a shell would stop this process for touching the terminal on its standard input."""
    try:
        return os.tcgetpgrp(0) != os.getpgrp()
    except OSError:
        return False


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data):]
        except BlockingIOError:
            select.select([], [descriptor], [])


def connect(folder: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(frames.socket_address(os.open(folder, os.O_PATH | os.O_DIRECTORY)))
    except OSError as error:
        raise Failure(f"no guest is ready in {folder} ({error.strerror}): it has ended, or was never started")
    return connection


class Client:
    def __init__(self, folder: str) -> None:
        for stream in range(3):
            try:
                os.fstat(stream)
            except OSError:
                os.open(os.devnull, os.O_RDWR)  # Or the socket would take the closed stream's number.
        self.folder = folder
        self.connection = connect(folder)
        self.sending = threading.Lock()
        self.window = frames.WINDOW
        self.window_opened = threading.Condition()
        self.has_terminal = os.isatty(0) and os.isatty(1)
        self.terminal_settings = termios.tcgetattr(0) if self.has_terminal else None
        self.terminal_is_raw = False
        self.changing_terminal = threading.Lock()

    def run(self, words: list[str]) -> int:
        signal.pthread_sigmask(signal.SIG_BLOCK, [*FORWARDED, signal.SIGWINCH, signal.SIGTTIN])
        self.send(frames.START, 0, self.request(words).encode())
        for job in (self.forward_signals, self.forward_input):
            threading.Thread(target=job, daemon=True).start()
        try:
            return self.deliver_output()
        finally:
            self.restore_terminal()

    def request(self, words: list[str]) -> frames.Request:
        request = frames.Request()
        request.words = [os.fsencode(word) for word in words]
        request.environment = callers_environment()
        request.folder = os.getcwdb()
        request.umask = os.umask(0)
        request.ignored_signals = [int(number) for number in FORWARDED if signal.getsignal(number) == signal.SIG_IGN]
        request.terminal_size = terminal_size() if self.has_terminal else None
        request.errors_join_output = os.path.sameopenfile(1, 2)  # One pipe for both keeps their order.
        return request

    def send(self, kind: int, number: int = 0, payload: bytes = b"") -> None:
        with self.sending, suppress(ConnectionError):  # The reading side reports it.
            self.connection.sendall(frames.encode(0, kind, number, payload))

    def forward_signals(self) -> None:
        while True:
            info = signal.sigwaitinfo([*FORWARDED, signal.SIGWINCH])
            if info.si_signo != signal.SIGWINCH:
                # A terminal signals a whole process group, and kill signals one process.
                self.send(frames.SIGNAL, -info.si_signo if info.si_code == SI_KERNEL else info.si_signo)
            elif self.has_terminal:
                self.send(frames.RESIZE, 0, terminal_size())

    def forward_input(self) -> None:
        while True:
            with self.window_opened:
                self.window_opened.wait_for(lambda: self.window > 0)
            data = self.read_input()
            with self.window_opened:
                self.window -= len(data)
            self.send(frames.DATA, 0, data)
            if not data:
                return

    def read_input(self) -> bytes:
        while True:
            if in_background():  # No signal tells a running job that it has come to the foreground.
                select.select([], [], [], BACKGROUND_CHECK_SECONDS)
                continue
            try:
                self.make_terminal_raw()
                select.select([0], [], [])
                return os.read(0, frames.CHUNK)
            except BlockingIOError:
                pass
            except (OSError, termios.error):
                if not in_background():
                    return b""

    def make_terminal_raw(self) -> None:
        with self.changing_terminal:
            if self.terminal_settings is not None and not self.terminal_is_raw:
                self.terminal_settings = termios.tcgetattr(0)
                tty.setraw(0, termios.TCSANOW)
                self.terminal_is_raw = True

    def restore_terminal(self) -> None:
        with self.changing_terminal, suppress(termios.error):
            settings, self.terminal_settings = self.terminal_settings, None
            if settings is not None and self.terminal_is_raw and not in_background():
                termios.tcsetattr(0, termios.TCSADRAIN, settings)

    def deliver_output(self) -> int:
        channel = frames.Channel(self.connection.fileno())
        while (received := channel.receive()) is not None:
            for _, kind, number, payload in received:
                if kind == frames.EXIT:
                    return number
                if kind == frames.TAKEN:
                    with self.window_opened:
                        self.window += number
                        self.window_opened.notify()
                elif kind == frames.DATA:
                    try:
                        write_all(number, payload)
                    except BrokenPipeError:
                        self.send(frames.CLOSE, number)
                    self.send(frames.TAKEN, len(payload))
        raise Failure(f"the guest in {self.folder} stopped before the program ended: see console.log there")
