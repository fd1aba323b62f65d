"""The options of guest run, and its one-line report to the process that started it."""
import argparse
import ipaddress
import os
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from . import supervisor
from .failure import Failure

REPORT = 4


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Failure(f"{message}: see '{self.prog} --help'")


def checked(expected: str, is_valid: Callable[[str], object]) -> Callable[[str], str]:
    def check(word: str) -> str:
        with suppress(ValueError):
            if is_valid(word):
                return word
        raise argparse.ArgumentTypeError(f"'{word}' is not {expected}")
    return check


def number(least: int, most: int) -> Callable[[str], int]:
    check = checked(f"a number from {least} to {most}", lambda word: least <= int(word) <= most)
    return lambda word: int(check(word))


def parse(words: list[str]) -> supervisor.Settings:
    parser = Parser(prog="guest run", allow_abbrev=False, description=(
        "Boots a Soft-RoCE host. Descriptor 3 is its NIC, a datagram socket. Descriptor 4 gets one line: "
        "'ready', or what went wrong."))
    add = parser.add_argument
    add("--name", required=True, help="its hostname", type=checked("a hostname", re.compile(r"\S{1,64}").fullmatch))
    add("--mac", required=True, help="fab0's Ethernet address",
        type=checked("a unicast MAC address", re.compile(r"(?i)[0-9a-f][02468ace](:[0-9a-f]{2}){5}").fullmatch))
    add("--address", required=True, help="such as 198.18.0.1/15",
        type=checked("an IPv4 address with a prefix length", lambda w: "/" in w and ipaddress.IPv4Interface(w)))
    add("--address6", required=True, help="such as fdfa:b000::1/64",
        type=checked("an IPv6 address with a prefix length", lambda w: "/" in w and ipaddress.IPv6Interface(w)))
    add("--mtu", required=True, type=number(68, 65535), help="fab0's MTU; below 1280 it has no IPv6")
    add("--hosts", required=True, type=Path, metavar="FILE", help="its /etc/hosts")
    add("--folder", required=True, type=Path, metavar="DIR", help="a private folder for the socket and the logs")
    add("--memory", type=number(192, 1 << 24), default=1024, metavar="MB", help="1024 unless given")
    add("--qemu-arg", dest="qemu_args", action="append", default=[], metavar="WORD", help="added to QEMU's arguments")
    add("--module", dest="modules", action="append", default=[], metavar="NAME", help="a further module to load")
    add("--append", dest="kernel_options", action="append", default=[], metavar="WORD", help="a kernel option")
    settings = supervisor.Settings(**vars(parser.parse_args(words)))
    settings.mac = settings.mac.lower()
    return settings


class Report:
    def __init__(self) -> None:
        try:
            os.fstat(REPORT)
        except OSError:
            self.is_open = False
        else:
            self.is_open = True

    def send(self, line: str) -> None:
        if self.is_open:
            self.is_open = False
            with suppress(OSError), open(REPORT, "wb") as file:
                file.write(os.fsencode(" ".join(line.splitlines()) + "\n"))


def run(words: list[str]) -> None:
    report = Report()

    def stop(number: int, _: object) -> None:
        if report.is_open:
            raise Failure(f"the guest got {signal.Signals(number).name} before it was ready")
        raise SystemExit(0)

    endings = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    for ending in endings:
        if ending == signal.SIGTERM or signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, stop)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        settings = parse(words)
        if not report.is_open:
            raise Failure(f"descriptor {REPORT} is for the line 'ready': pass a pipe as it, or add {REPORT}>&1")
        supervisor.run(settings, lambda: report.send("ready"))
    except Exception as error:
        report.send(str(error))
        raise
