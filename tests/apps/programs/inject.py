"""Sends frames on an interface: one on each line of standard input, in hexadecimal."""
import socket
import sys


def main() -> None:
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as port:
        port.bind((sys.argv[1], 0))
        for line in sys.stdin:
            port.send(bytes.fromhex(line))


if __name__ == "__main__":
    main()
