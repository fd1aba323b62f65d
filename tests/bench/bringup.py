#!/usr/bin/python3
"""Brings large subnets up, beside ibsim with OpenSM, and says which targets are met. scripts/bench runs it."""
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

from bench import FABEMU, LAB, cpu_seconds, options, output_of, peak_megabytes, report

UMAD2SIM = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/umad2sim/libumad2sim.so"


class Cost(NamedTuple):
    cpu_s: float
    megabytes: float


def three_tiers() -> str:
    """10,000 hosts on 64-port switches: ten pods of 32 leaves and 32 spines, and 256 cores with four cables to each."""
    switches = [f"{tier}{number}" for tier, count in (("leaf", 320), ("spine", 320), ("core", 256))
                for number in range(count)]
    links = [[f"h{host}", f"leaf{host // 32}"] for host in range(10_000)]
    links += [[f"leaf{leaf}", f"spine{leaf // 32 * 32 + up}"] for leaf in range(320) for up in range(32)]
    links += [[f"spine{spine}", f"core{spine % 32 * 8 + up % 8}"] for spine in range(320) for up in range(32)]
    return json.dumps({"topology": {"switches": switches, "hosts": [f"h{n}" for n in range(10_000)], "links": links}})


def our_cost(dump: Path) -> Cost:
    """Of the command, which reads the file, and of the lab that it leaves."""
    with subprocess.Popen([FABEMU, "up", str(dump), "--lab", LAB, "--json"], stdout=subprocess.PIPE) as command:
        assert command.stdout is not None
        pid = json.load(command.stdout)["pid"]
        usage = os.wait4(command.pid, 0)[2]
    try:
        return Cost(usage.ru_utime + usage.ru_stime + cpu_seconds(pid), peak_megabytes(pid))
    finally:
        output_of(FABEMU, "down", "--lab", LAB)


def their_cost(dump: Path) -> Cost:
    """Of both programs, until OpenSM has swept once with its default engine."""
    folder = dump.parent
    plain = folder / "ibsim.topo"
    plain.write_text(dump.read_text().replace("4xNDR", "4xQDR"))
    environment = {**os.environ, "IBSIM_SOCKNAME": LAB, "OSM_CACHE_DIR": str(folder), "OSM_TMP_DIR": str(folder)}
    simulate = ["stdbuf", "-oL", "ibsim", "-s", "-n", "-N", "12000", "-S", "1024", "-P", "80000", str(plain)]
    with subprocess.Popen(simulate, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as ibsim:
        try:
            assert ibsim.stdout is not None and any(b"simulator ready" in line for line in ibsim.stdout)
            with subprocess.Popen(["/usr/sbin/opensm", "-o", "-e", "-f", "opensm.log"], cwd=folder,
                                  env={**environment, "LD_PRELOAD": UMAD2SIM}, stdout=subprocess.DEVNULL) as opensm:
                usage = os.wait4(opensm.pid, 0)[2]
            assert re.search("SUBNET UP", (folder / "opensm.log").read_text())
            return Cost(usage.ru_utime + usage.ru_stime + cpu_seconds(ibsim.pid),
                        usage.ru_maxrss * 1024 / 1e6 + peak_megabytes(ibsim.pid))
        finally:
            ibsim.kill()


def measure_once() -> dict[str, float]:
    figures = {}
    for size in ("2,048", "10,000"):
        with tempfile.TemporaryDirectory() as name:
            spec, dump = Path(name) / "tree.yaml", Path(name) / "tree.topo"
            spec.write_text(three_tiers() if size == "10,000" else "topology: leaf-spine:leaves=64,spines=32,hosts=32")
            dump.write_text(output_of(FABEMU, "export", str(spec), "--format", "ibnetdiscover"))
            ours, theirs = our_cost(dump), their_cost(dump)
        for unit, mine, peer in zip(("CPU s", "MB"), ours, theirs):
            figures[f"{size} ports, fabemu, {unit}"] = mine
            figures[f"{size} ports, ibsim and OpenSM, {unit}"] = peer
            figures[f"{size} ports, ratio of {unit}"] = mine / peer
    return figures


TARGETS = {f"{size} ports, ratio of {unit}": (0.0, most)
           for size in ("2,048", "10,000") for unit, most in (("CPU s", 0.1), ("MB", 1.0))}

if __name__ == "__main__":
    sys.exit(report([measure_once() for _ in range(options(__doc__).rounds)], TARGETS))
