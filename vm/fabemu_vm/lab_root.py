"""Makes the lab VM's root as an archive: Debian 12 from the machine's apt sources, with fabemu installed."""
import os
import pwd
import re
import shlex
import tarfile
from pathlib import Path

from .failure import Failure
from .tools import find, output_of, run_aloud

RECIPE = Path(__file__).resolve().parents[1] / "lab"
SUITE = "bookworm"


def bootstrap_mode() -> str:
    if os.geteuid() == 0:
        return "root"
    find("newuidmap")
    names = (f"{pwd.getpwuid(os.geteuid()).pw_name}:", f"{os.geteuid()}:")
    for table in (Path("/etc/subuid"), Path("/etc/subgid")):
        if not table.exists() or not any(line.startswith(names) for line in table.read_text().splitlines()):
            raise Failure(f"{table} has no ids for you: add some with usermod --add-subuids and --add-subgids, "
                          "or build as root")
    output_of(["unshare", "--map-root-user", "true"], "allow user namespaces, or build as root")
    return "unshare"


def apt_sources() -> str:
    targets = output_of(["apt-get", "indextargets", "--format", "$(CODENAME) deb $(REPO_URI) $(RELEASE) main",
                         "Created-By: Packages", "Origin: Debian", "Component: main"], "mend the machine's apt sources")
    lines = [line.partition(" ") for line in targets.splitlines()]
    sources = [source for suite, _, source in lines if suite in (SUITE, f"{SUITE}-updates", f"{SUITE}-security")]
    if not sources:
        raise Failure(f"apt knows no source of Debian 12 ({SUITE}): build on Debian 12, after apt-get update")
    return "\n".join(dict.fromkeys(sources)) + "\n"


def apt_access() -> str:
    """The machine's settings for reaching its sources, such as a proxy."""
    settings = output_of(["apt-config", "dump", "--no-empty", "Acquire"], "mend the machine's apt configuration")
    return "".join(re.findall(r"(?im)^Acquire::(?:https?::|ftp::|Check-|Retries).*\n", settings))


def library_packages(installed: Path) -> set[str]:
    patterns = set()
    for program in (installed / "bin/fabemu", *installed.glob("lib/fabemu/*.so")):
        libraries = output_of(["ldd", program], "build fabemu on this machine")
        patterns |= {f"*/x86_64-linux-gnu/{name}" for name in re.findall(r"(\S+) => ", libraries)}
    owners = output_of(["dpkg-query", "--search", *patterns], "build fabemu against Debian's own libraries")
    return set(re.findall(r"(?m)^([a-z0-9][a-z0-9+.-]+):", owners))


def listed_packages() -> set[str]:
    return set(re.sub(r"#.*", "", (RECIPE / "packages").read_text()).split())


def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def make_root(build: Path, work: Path) -> None:
    """Leaves root.tar in the work folder."""
    mode, sources = bootstrap_mode(), apt_sources()
    installed = work / "installed"
    output_of(["cmake", "--install", build, "--prefix", installed], "give --build a folder with a finished build")
    # In a user namespace the hooks cannot read our files, but mmdebstrap passes an archive in for them.
    with tarfile.open(work / "ours.tar", "w") as archive:
        archive.add(RECIPE / "files", ".", filter=owned_by_root)
        archive.add(RECIPE / "set-up.sh", "set-up.sh", filter=owned_by_root)
        archive.add(installed, "usr/local", filter=owned_by_root)
    options = [f"--aptopt={line}" for line in apt_access().splitlines()]
    packages = sorted(listed_packages() | library_packages(installed))
    run_aloud(["mmdebstrap", f"--mode={mode}", "--variant=apt", "--format=tar", f"--include={','.join(packages)}",
               *options, f"--customize-hook=tar-in {shlex.quote(str(work / 'ours.tar'))} /",
               '--customize-hook=chroot "$1" env -i PATH=/usr/sbin:/usr/bin sh /set-up.sh && rm "$1/set-up.sh"',
               SUITE, work / "root.tar", "-"],
              "see its messages above; it needs the network and 2 GB in /tmp", sources.encode())
