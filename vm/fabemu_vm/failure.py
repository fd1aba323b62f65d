"""The error that is for the user to read."""


class Failure(Exception):
    """One line that says what went wrong, where, and what to do next."""


def last_line(text: str) -> str:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return lines[-1] if lines else "no message"
