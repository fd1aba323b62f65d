"""Finds the machine's programs, and starts them so that they cannot outlive this process."""
import ctypes
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .failure import Failure, last_line

PR_SET_PDEATHSIG = 1
PACKAGES = {
    "apt-cache": "apt", "apt-get": "apt", "busybox": "busybox-static", "cmake": "cmake", "depmod": "kmod",
    "dpkg-deb": "dpkg", "ip": "iproute2", "qemu-system-x86_64": "qemu-system-x86", "rdma": "iproute2",
}

Word = str | Path


def find(tool: str) -> str:
    path = shutil.which(tool, path=os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin")
    if path is None:
        raise Failure(f"{tool} is missing: install Debian's package {PACKAGES[tool]}")
    return path


@contextmanager
def started(command: Sequence[Word], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """A child that is killed when the block ends, or this process does."""
    parent, prctl = os.getpid(), ctypes.CDLL(None).prctl

    def tie_to_parent() -> None:
        prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)

    options.setdefault("stdin", subprocess.DEVNULL)
    with subprocess.Popen([find(str(command[0])), *command[1:]], preexec_fn=tie_to_parent, **options) as child:
        try:
            yield child
        finally:
            child.kill()


def output_of(command: Sequence[Word], advice: str, folder: Path | None = None) -> str:
    with started(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=folder,
                 env={**os.environ, "LC_ALL": "C"}) as child:
        output, errors = child.communicate()
    if child.returncode != 0:
        raise Failure(f"{' '.join(map(str, command))} failed ({last_line(errors.decode(errors='replace'))}): {advice}")
    return output.decode()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "fabemu"
