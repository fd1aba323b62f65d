"""Running the InfiniBand management tools, and reading what they print."""
import re
import subprocess


def tool(fabemu, *command, host="h1", status=0):
    return fabemu.finish(fabemu.on(host, *command, stderr=subprocess.STDOUT), status).stdout


def fields(text):
    """Lines such as 'Lid:......2', 'Base lid: 2' and 'mtu.....0x85'."""
    return dict(re.findall(r"^\s*(\w[\w ]*?)(?::[. \t]+|\.{2,})(\S.*?)\s*$", text, re.M))


def counters_at(fabemu, lid, port, *options, host="h1"):
    printed = fields(tool(fabemu, "perfquery", *options, lid, port, host=host))
    return {name: int(value, 0) for name, value in printed.items()}


def ports_of(fabemu, *nodes):
    return fabemu.json("show", "ports", *nodes)["ports"]


def all_active(fabemu):
    return all(port["state"] == "Active" for port in ports_of(fabemu) if port["peer"])
