"""What all of our QEMU command lines share, and the choice between KVM and software emulation."""
import os
import select
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from .failure import Failure
from .initramfs import initramfs
from .kernel import Kernel, locked_cache
from .tools import find, started

PROGRAM = "qemu-system-x86_64"
# DPDK needs SSE4.2. Wider vectors would only slow software emulation down. RDRAND seeds the kernel's generator at once.
PROCESSORS = {"kvm": "host", "tcg": "Westmere,+rdrand"}
# A busy machine makes the guest's timers look broken to the checks that are turned off here.
KERNEL_OPTIONS = ("console=ttyS0 quiet panic=-1 mitigations=off no_timer_check tsc=reliable nowatchdog "
                  "cryptomgr.notests init_on_alloc=0")
RACE_SECONDS = 120


def option_value(value: str | Path) -> str:
    return str(value).replace(",", ",,")


def machine(accelerator: str, memory_mb: int) -> list[str]:
    return [PROGRAM, "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-machine", "q35",
            "-accel", accelerator, "-cpu", PROCESSORS[accelerator], "-m", str(memory_mb)]


def direct_boot(kernel: Kernel, archive: int, options: list[str]) -> list[str]:
    return ["-no-reboot", "-kernel", str(kernel.image), "-initrd", f"/proc/self/fd/{archive}",
            "-append", " ".join([KERNEL_OPTIONS, *options])]


def evident_accelerator() -> str | None:
    """The accelerator, if it is known without trying KVM."""
    find(PROGRAM)
    if wish := os.environ.get("FABEMU_GUEST_ACCEL"):
        if wish not in PROCESSORS:
            raise Failure(f"FABEMU_GUEST_ACCEL is '{wish}': set it to kvm or tcg, or leave it unset")
        return wish
    return None if os.access("/dev/kvm", os.R_OK | os.W_OK) else "tcg"


def best_accelerator(kernel: Kernel) -> str:
    """Under some hypervisors /dev/kvm opens, but hangs or crawls. So it is tried, once for each boot of the machine."""
    if accelerator := evident_accelerator():
        return accelerator
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    record = kernel.folder / "accelerator"
    with locked_cache():
        with suppress(FileNotFoundError):
            when, _, accelerator = record.read_text().partition(" ")
            if when == boot and accelerator in PROCESSORS:
                return accelerator
        accelerator = first_to_boot(kernel)
        if accelerator is not None:
            with suppress(OSError):
                record.write_text(f"{boot} {accelerator}")
        return accelerator or "tcg"


def first_to_boot(kernel: Kernel) -> str | None:
    archive = initramfs({"init": b"#!/bin/busybox sh\necho fabemu-booted\n/bin/busybox sleep 1000\n"})
    with ExitStack() as stack:
        stack.callback(os.close, archive)
        consoles = {}
        for accelerator in PROCESSORS:
            command = [*machine(accelerator, 256), *direct_boot(kernel, archive, []), "-serial", "stdio"]
            child = stack.enter_context(
                started(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, pass_fds=[archive]))
            assert child.stdout is not None
            consoles[child.stdout.fileno()] = (accelerator, bytearray())
        deadline = time.monotonic() + RACE_SECONDS
        while consoles and (left := deadline - time.monotonic()) > 0:
            for console in select.select(list(consoles), [], [], left)[0]:
                accelerator, text = consoles[console]
                text += (more := os.read(console, 4096))
                if b"fabemu-booted" in text:
                    return accelerator
                if not more:
                    del consoles[console]
    return None
