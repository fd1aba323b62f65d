"""What all of our QEMU command lines share, and the choice between KVM and software emulation."""
import os
import select
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from .failure import Failure
from .tools import find, locked_cache, started

PROGRAM = "qemu-system-x86_64"
# DPDK needs SSE4.2. Wider vectors would only slow software emulation down. RDRAND seeds the kernel's generator at once.
PROCESSORS = {"kvm": "host", "tcg": "Westmere,+rdrand"}
RACE_SECONDS = 120


@dataclass
class Trial:
    """A boot that changes nothing, and what its console shows once the kernel runs programs."""

    arguments: list[str]
    sign_of_life: bytes
    descriptors: tuple[int, ...] = ()


def option_value(value: str | Path) -> str:
    return str(value).replace(",", ",,")


def machine(accelerator: str, memory_mb: int) -> list[str]:
    return [PROGRAM, "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-machine", "q35",
            "-accel", accelerator, "-cpu", PROCESSORS[accelerator], "-m", str(memory_mb)]


def best_accelerator(trial: Trial) -> str:
    """Under some hypervisors /dev/kvm opens, but hangs or crawls. So it is tried, once for each boot of the machine."""
    find(PROGRAM)
    if wish := os.environ.get("FABEMU_GUEST_ACCEL"):
        if wish not in PROCESSORS:
            raise Failure(f"FABEMU_GUEST_ACCEL is '{wish}': set it to kvm or tcg, or leave it unset")
        return wish
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "tcg"
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    with locked_cache() as cache:
        record = cache / "accelerator"
        with suppress(FileNotFoundError):
            when, _, known = record.read_text().partition(" ")
            if when == boot and known in PROCESSORS:
                return known
        winner = first_to_boot(trial)
        if winner is not None:
            with suppress(OSError):
                record.write_text(f"{boot} {winner}")
        return winner or "tcg"


def first_to_boot(trial: Trial) -> str | None:
    with ExitStack() as stack:
        consoles = {}
        for accelerator in PROCESSORS:
            command = [*machine(accelerator, 512), *trial.arguments, "-serial", "stdio"]
            child = stack.enter_context(
                started(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, pass_fds=trial.descriptors))
            assert child.stdout is not None
            consoles[child.stdout.fileno()] = (accelerator, bytearray())
        deadline = time.monotonic() + RACE_SECONDS
        while consoles and (left := deadline - time.monotonic()) > 0:
            for console in select.select(list(consoles), [], [], left)[0]:
                accelerator, text = consoles[console]
                text += (more := os.read(console, 4096))
                if trial.sign_of_life in text:
                    return accelerator
                if not more:
                    del consoles[console]
    return None
