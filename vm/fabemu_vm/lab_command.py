"""The command line of vm/lab-vm."""
import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from . import lab_test, qemu
from .disk import make_disk
from .failure import Failure
from .lab_root import make_root
from .run_command import number
from .tools import find

CHECKOUT = Path(__file__).resolve().parents[2]
SYSTEMD_GREETING = b"Debian GNU/Linux"


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="lab-vm", allow_abbrev=False, description=(
        "The lab VM: Debian 12 with fabemu, the RDMA tools and the scenarios."))
    add = parser.add_argument
    add("action", nargs="?", default="boot", choices=["boot", "build", "test"], help=(
        "boot (the default) builds the image if there is none, and boots it on this terminal; build only builds it; "
        "test runs the demo in it, and leaves it unchanged"))
    add("--image", type=Path, metavar="FILE",
        help="the qcow2 image; unless given, ~/.local/share/fabemu/lab.qcow2, and for test a new, temporary one")
    add("--build", type=Path, metavar="DIR", help="a finished build to install, in place of running scripts/build")
    add("--replace", action="store_true", help="build even if the image exists, and lose what was saved in it")
    add("--memory", type=number(512, 1 << 24), default=2048, metavar="MB", help="2048 unless given")
    add("--cpus", type=number(1, 255), default=max(2, min(4, len(os.sched_getaffinity(0)))), metavar="N",
        help="2 to 4 unless given, as the machine has them")
    add("--qemu-arg", action="append", default=[], metavar="WORD", help="added to QEMU's arguments")
    return parser.parse_args(words)


def run_script(name: str, *words: str) -> None:
    if subprocess.run([CHECKOUT / "scripts" / name, *words], stdout=2).returncode != 0:
        raise Failure(f"scripts/{name} failed: see its messages above")


def build(image: Path, folder: Path | None) -> None:
    is_checkout = (CHECKOUT / "scripts/build").exists()
    if folder is not None and not (folder / "cmake_install.cmake").exists():
        raise Failure(f"{folder} is not a build folder: give --build one that scripts/build or CMake has made")
    if folder is None:
        if not is_checkout:
            raise Failure("this is not a checkout of fabemu: run vm/lab-vm in one, or give --build a build folder")
        run_script("build")
        folder = CHECKOUT / "build"
    if is_checkout:
        run_script("packages", "labvm")
    for tool in ("cmake", "mmdebstrap", "fakeroot", "mke2fs", "qemu-img"):
        find(tool)
    start = time.monotonic()
    image.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{image.name}.", dir=image.parent) as work:
        make_root(folder, Path(work))
        print("lab-vm: making the disk", file=sys.stderr)
        make_disk(Path(work)).replace(image)
    print(f"lab-vm: built {image.stat().st_size / 1e6:.0f} MB in {time.monotonic() - start:.0f} s", file=sys.stderr)


def qemu_command(image: Path, options: argparse.Namespace, keep_changes: bool) -> list[str]:
    def disk(snapshot: str) -> list[str]:
        return ["-drive", f"file={qemu.option_value(image)},format=qcow2,if=virtio,snapshot={snapshot}"]

    accelerator = qemu.best_accelerator(qemu.Trial(disk("on"), SYSTEMD_GREETING))
    return [*qemu.machine(accelerator, options.memory), "-smp", str(options.cpus), "-device", "VGA",
            *disk("off" if keep_changes else "on"), *options.qemu_arg]


def act(options: argparse.Namespace, default_image: Path) -> None:
    image = (options.image or default_image).absolute()
    if options.replace or not image.exists():
        build(image, options.build)
    elif options.action == "build" or options.build is not None:
        raise Failure(f"{image} exists: add --replace to build it anew, or give another --image")
    if options.action == "build":
        print(image)
    elif options.action == "test":
        lab_test.test(qemu_command(image, options, keep_changes=False))
    else:
        command = [*qemu_command(image, options, keep_changes=True), "-serial", "mon:stdio"]
        print(f"lab-vm: booting {image}. 'sudo poweroff' ends it, and Ctrl-A X pulls the plug.", file=sys.stderr)
        os.execv(find(qemu.PROGRAM), command)


def main(words: list[str]) -> int:
    options = parse(words)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        if options.action == "test":
            with tempfile.TemporaryDirectory(prefix="fabemu-lab.") as folder:
                act(options, Path(folder, "lab.qcow2"))
        else:
            act(options, Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "fabemu/lab.qcow2"))
    except (Failure, OSError) as error:
        print(f"lab-vm: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
