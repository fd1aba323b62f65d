"""lab-vm test: types at the VM's console as its user would, and checks what comes back."""
import os
import re
import select
import subprocess
import time

from .failure import Failure
from .tools import started

PATIENCE = 600
PROMPT = r"lab@fabemu-lab:~\$ "
ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r")

# Each command must succeed, and its output must match each pattern.
CHECKS: dict[str, list[str]] = {
    "id": [r"^uid=1000\(lab\)"],
    "echo /sys/class/net/*": [r"^/sys/class/net/lo$"],
    "systemctl is-system-running --wait": [r"^running$"],
    "until pgrep -u lab -t tty1 -x bash; do sleep 1; done": [r"^\d+$"],
    "fabemu demo": [r"^20 switches in three tiers and 16 hosts are up", r"PORT_ACTIVE", r"^200 iters in",
                    r"^ *65536 +4000 +[\d.]+ +[\d.]+", r"the data"],
    "fabemu run parking-lot": [r"Gb/s"],
    "fabemu with fat-tree:k=4 --mode roce -- fabemu exec h0 -- ibv_devinfo": [r"link_layer:\s+Ethernet"],
    "ping -c 1 localhost": [r"1 received"],
    "tcpdump --version && tshark --version && type rping": [r"^tcpdump version", r"^TShark"],
    "ls -1 /usr/lib/x86_64-linux-gnu/dpdk/pmds-*/": [rf"^librte_net_{name}\." for name in
                                                     ("af_packet", "memif", "vhost", "virtio", "e1000")],
    "! apt-config dump | grep -i -e proxy -e Acquire::Check && ! env | grep -i proxy": [],
}


class Console:
    def __init__(self, machine: "subprocess.Popen[bytes]") -> None:
        assert machine.stdin is not None and machine.stdout is not None
        self.keyboard, self.screen = machine.stdin.fileno(), machine.stdout.fileno()

    def type(self, line: str) -> None:
        os.write(self.keyboard, f"{line}\n".encode())

    def expect(self, pattern: str, what: str) -> re.Match[str]:
        deadline = time.monotonic() + PATIENCE
        data = b""
        while not (found := re.search(pattern, text := ESCAPES.sub("", data.decode(errors="replace")), re.DOTALL)):
            if not select.select([self.screen], [], [], max(0, deadline - time.monotonic()))[0]:
                raise Failure(f"no {what} within {PATIENCE} s. The console ends with:\n{text[-2000:]}")
            if not (more := os.read(self.screen, 65536)):
                raise Failure(f"the VM stopped before the {what}. The console ends with:\n{text[-2000:]}")
            data += more
        return found

    def check(self, command: str, patterns: list[str]) -> None:
        self.type(f"echo; echo begin; {command}; echo status $?")
        output, status = self.expect(rf"\nbegin\n(.*)status (\d+)\n.*{PROMPT}", f"end of '{command}'").groups()
        if status != "0":
            raise Failure(f"'{command}' ended with status {status} in the VM:\n{output}")
        for pattern in patterns:
            if not re.search(pattern, output, re.MULTILINE):
                raise Failure(f"the output of '{command}' in the VM lacks /{pattern}/:\n{output}")


def test(command: list[str]) -> None:
    since = time.monotonic()

    def passed(what: str) -> None:
        nonlocal since
        print(f"ok {time.monotonic() - since:6.1f} s  {what}", flush=True)
        since = time.monotonic()

    with started([*command, "-serial", "stdio"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as machine:
        console = Console(machine)
        console.expect(PROMPT, "prompt")
        passed("boot to the user's prompt")
        for line, patterns in CHECKS.items():
            console.check(line, patterns)
            passed(line)
        console.type("sudo poweroff")
        console.expect("Power down", "power-off")
        passed("sudo poweroff")
