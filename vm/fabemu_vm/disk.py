"""Lays the lab VM's root out on a bootable disk, with no mount and no loop device."""
import struct
from pathlib import Path

from .lab_root import RECIPE
from .tools import run_aloud

KIB, MIB = 1 << 10, 1 << 20
SECTOR = 512
# Before the first partition lie the boot sector and GRUB's core for BIOS.
EFI_START, ROOT_START, DISK_SIZE = 1 * MIB, 17 * MIB, 8192 * MIB
BOOT_CODE_SIZE = 440
EFI_TYPE, LINUX_TYPE, ACTIVE = 0xEF, 0x83, 0x80
NO_CHS = b"\xfe\xff\xff"
ROOM = "check that the disk has 4 GB free"


def partition(flags: int, kind: int, start: int, end: int) -> bytes:
    return struct.pack("<B3sB3sII", flags, NO_CHS, kind, NO_CHS, start // SECTOR, (end - start) // SECTOR)


def boot_sector(code: bytes) -> bytes:
    table = partition(0, EFI_TYPE, EFI_START, ROOT_START) + partition(ACTIVE, LINUX_TYPE, ROOT_START, DISK_SIZE)
    return code[:BOOT_CODE_SIZE] + b"fabe\0\0" + table.ljust(64, b"\0") + b"\x55\xaa"


def make_disk(work: Path) -> Path:
    """From root.tar in the work folder to a qcow2 image there."""
    raw, image, parts = work / "disk.raw", work / "disk.qcow2", work / "parts"
    with open(raw, "wb") as disk:
        disk.truncate(DISK_SIZE)
    run_aloud(["fakeroot", "sh", RECIPE / "file-system.sh", work, str(ROOT_START // KIB),
               str((DISK_SIZE - ROOT_START) // KIB)], ROOM)
    with open(raw, "r+b") as disk:
        # As GRUB makes them, the boot sector looks for the core in the sectors that follow it.
        disk.write(boot_sector((parts / "boot.img").read_bytes()) + (parts / "core.img").read_bytes())
        disk.seek(EFI_START)
        disk.write((parts / "efi.img").read_bytes())
    run_aloud(["qemu-img", "convert", "-c", "-f", "raw", "-O", "qcow2", raw, image], ROOM)
    return image
