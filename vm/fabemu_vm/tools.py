"""Finds the machine's programs, and starts them so that they cannot outlive this process."""
import ctypes
import fcntl
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .failure import Failure, last_line

PR_SET_PDEATHSIG = 1
# The tools whose packages have other names.
PACKAGES = {
    "apt-cache": "apt", "apt-config": "apt", "apt-get": "apt", "busybox": "busybox-static", "depmod": "kmod",
    "dpkg-deb": "dpkg", "dpkg-query": "dpkg", "ip": "iproute2", "ldd": "libc-bin", "mke2fs": "e2fsprogs",
    "newuidmap": "uidmap", "qemu-img": "qemu-utils", "qemu-system-x86_64": "qemu-system-x86", "rdma": "iproute2",
}

Word = str | Path


def find(tool: str) -> str:
    path = shutil.which(tool, path=os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin")
    if path is None:
        raise Failure(f"{tool} is missing: install Debian's package {PACKAGES.get(tool, tool)}")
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


def run_aloud(command: Sequence[Word], advice: str, stdin: bytes = b"") -> None:
    """Runs a long job that has children, and shows its output. If we are interrupted, it gets to clean up."""
    with subprocess.Popen([find(str(command[0])), *command[1:]], stdin=subprocess.PIPE, stdout=2,
                          start_new_session=True) as child:
        try:
            child.communicate(stdin)
        finally:
            if child.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGTERM)
                child.wait()
    if child.returncode != 0:
        raise Failure(f"{command[0]} failed with status {child.returncode}: {advice}")


@contextmanager
def locked_cache() -> Iterator[Path]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "fabemu" / "guest"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        lock = os.open(cache, os.O_RDONLY)
    except OSError as error:
        raise Failure(f"cannot use the cache {cache} ({error.strerror}): set XDG_CACHE_HOME to another folder")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield cache
    finally:
        os.close(lock)
