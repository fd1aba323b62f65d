"""Runs modules of rdma-core's test suite, from the folder FOLDER/tests, and writes each case's outcome as JSON.

Usage: run_suite.py FOLDER OUTPUT MODULE...
"""
import json
import sys
import unittest
from pathlib import Path


class Outcomes(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.passed = []

    def addSuccess(self, test):
        self.passed.append(test)


def main(folder, output, *modules):
    sys.path[:0] = [folder, f"{folder}/tests"]
    sys.argv[1:] = ["--dev", "emu0"]
    __import__("args_parser").parser.parse_args()
    outcomes = Outcomes()
    unittest.defaultTestLoader.loadTestsFromNames(f"tests.{module}" for module in modules).run(outcomes)

    def name(test):
        return test.id().removeprefix("tests.")

    Path(output).write_text(json.dumps({
        "passed": [name(test) for test in outcomes.passed],
        "skipped": {name(test): reason for test, reason in outcomes.skipped},
        "failed": {name(test): trace for test, trace in outcomes.errors + outcomes.failures}}))


if __name__ == "__main__":
    main(*sys.argv[1:])
