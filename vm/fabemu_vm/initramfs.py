"""Assembles an initramfs in memory. That takes milliseconds, so each boot has its own, with its settings inside."""
import os
import stat
from pathlib import Path

from .failure import Failure
from .tools import find


def static_busybox() -> bytes:
    program = Path(find("busybox")).read_bytes()
    if b"/ld-linux" in program[:4096]:
        raise Failure("this machine's busybox is linked dynamically: install Debian's package busybox-static")
    return program


def cpio_entry(number: int, name: str, mode: int, content: bytes) -> bytes:
    """One member of an archive in the format 'newc'."""
    fields = (number, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
    header = ("070701" + "".join(f"{field:08x}" for field in fields) + name + "\0").encode()
    return header + bytes(-len(header) % 4) + content + bytes(-len(content) % 4)


def initramfs(files: dict[str, bytes]) -> int:
    """A descriptor of an archive of these files and busybox."""
    files = {"bin/busybox": static_busybox(), **files}
    folders = sorted({str(parent) for name in files for parent in Path(name).parents} - {"."})
    members = [(name, stat.S_IFDIR | 0o755, b"") for name in folders]
    members += [(name, stat.S_IFREG | 0o755, content) for name, content in files.items()]
    members.append(("TRAILER!!!", 0, b""))
    descriptor = os.memfd_create("initramfs")
    with open(descriptor, "wb", closefd=False) as archive:
        archive.writelines(cpio_entry(number, *member) for number, member in enumerate(members, 1))
    return descriptor
