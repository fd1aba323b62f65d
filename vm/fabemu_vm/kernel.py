"""Keeps Debian's kernel and its modules unpacked in the cache."""
import fcntl
import lzma
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path

from .failure import Failure
from .tools import locked_cache, output_of, started

METAPACKAGE = "linux-image-amd64"
XZ_MAGIC = b"\xfd7zXZ\0"
UPDATE = "check the network, and run apt-get update as root"


class Kernel:
    """An unpacked kernel. While this process lives, no other removes it from the cache."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.image = self.folder / "vmlinux"
        (self.modules,) = (self.folder / "lib/modules").iterdir()
        fcntl.flock(os.open(self.folder, os.O_RDONLY), fcntl.LOCK_SH)

    def load_order(self, names: Sequence[str]) -> list[Path]:
        """The files of these modules, each after those that it needs."""
        needs = {}
        for line in (self.modules / "modules.dep").read_text().splitlines():
            file, _, others = line.partition(":")
            needs[module_name(file)] = [*reversed(others.split()), file]
        needs |= {module_name(file): [] for file in (self.modules / "modules.builtin").read_text().split()}
        for name in names:
            if module_name(name) not in needs:
                raise Failure(f"the guest's kernel has no module '{name}': {self.modules}/modules.dep lists them")
        return list(dict.fromkeys(self.modules / file for name in names for file in needs[module_name(name)]))


def module_name(file: str) -> str:
    return file.rpartition("/")[2].partition(".ko")[0].replace("-", "_")


def cached_kernel(refresh: bool) -> Kernel:
    """The cache's kernel, fetched if there is none. Asking apt for a newer one takes a second, so it is optional."""
    if platform.machine() != "x86_64":
        raise Failure(f"a guest runs the machine's own programs, and needs x86_64, not {platform.machine()}")
    with locked_cache() as cache:
        current = cache / "current"
        if not is_whole(current):
            update(current)
        elif refresh:
            try:
                update(current)
            except Failure as failure:
                print(f"guest: keeping {current.resolve().name}, since {failure}", file=sys.stderr)
        return Kernel(current)


def is_whole(folder: Path) -> bool:
    return (folder / "vmlinux").exists() and any(folder.glob("lib/modules/*/modules.dep"))


def update(current: Path) -> None:
    description = output_of(["apt-cache", "show", "--no-all-versions", METAPACKAGE], UPDATE)
    found = re.search(r"^Depends: (linux-image-\S+) \(= (\S+)\)", description, re.MULTILINE)
    if found is None:
        raise Failure(f"apt does not say which kernel {METAPACKAGE} stands for: {UPDATE}")
    package, version = found.groups()
    folder = current.with_name(f"{package}_{version}")
    if not is_whole(folder):
        partial = current.with_name("partial")
        for leftover in (partial, folder):
            shutil.rmtree(leftover, ignore_errors=True)
        partial.mkdir()
        output_of(["apt-get", "download", f"{package}={version}"], UPDATE, partial)
        unpack(partial)
        partial.rename(folder)
    if current.resolve() != folder.resolve():
        current.unlink(missing_ok=True)
        current.symlink_to(folder.name)
    for other in current.parent.glob("linux-image-*"):
        if other != folder:
            remove_unless_in_use(other)


def unpack(folder: Path) -> None:
    (package,) = folder.glob("*.deb")
    with started(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as reader:
        try:
            with tarfile.open(fileobj=reader.stdout, mode="r|", bufsize=1 << 16) as archive:
                for member in archive:
                    name = os.path.normpath(member.name).removeprefix("usr/")
                    if name.startswith(("boot/vmlinuz-", "lib/modules/")) and member.isfile():
                        content = archive.extractfile(member)
                        assert content is not None
                        (folder / name).parent.mkdir(parents=True, exist_ok=True)
                        (folder / name).write_bytes(content.read())
        except tarfile.TarError as error:
            raise Failure(f"cannot unpack {package} ({error}): try again, which fetches it anew")
    package.unlink()

    # QEMU can enter the uncompressed kernel directly (PVH), which saves seconds of emulated decompression.
    (compressed,) = folder.glob("boot/vmlinuz-*")
    image = compressed.read_bytes()
    if XZ_MAGIC in image:
        try:
            image = lzma.LZMADecompressor().decompress(image[image.index(XZ_MAGIC):])
        except lzma.LZMAError:
            pass  # Compressed in another way, so it unpacks itself.
    (folder / "vmlinux").write_bytes(image)
    shutil.rmtree(compressed.parent)
    output_of(["depmod", "--basedir", folder, compressed.name.removeprefix("vmlinuz-")], "check that the disk has room")


def remove_unless_in_use(folder: Path) -> None:
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder)
    except BlockingIOError:
        pass
    finally:
        os.close(lock)
