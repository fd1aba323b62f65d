"""The command line of vm/guest. A subcommand imports only its own code, since exec must start quickly."""
import sys

from .failure import Failure

USAGE = """usage: guest build                         fetch the kernel if need be, and print its folder
       guest run OPTIONS                   boot a Soft-RoCE host; 'guest run --help' lists the options
       guest exec --folder DIR -- CMD...   run a program in it"""
EXEC_FAILED = 125


def main(words: list[str]) -> int:
    try:
        match words:
            case ["build"]:
                from .supervisor import build
                print(build(refresh=True)[0].folder)
            case ["run", *options]:
                from .run_command import run
                run(options)
            case ["exec", "--folder", folder, "--", *program] if program:
                from .client import Client
                return Client(folder).run(program)
            case ["--help" | "-h"] | [_, "--help" | "-h"]:
                print(USAGE)
            case _:
                print(USAGE, file=sys.stderr)
                return 2
    except (Failure, OSError) as error:
        print(f"guest: {error}", file=sys.stderr)
        return EXEC_FAILED if words[0] == "exec" else 1
    except KeyboardInterrupt:
        return 130
    return 0
