"""Runs a module of CPython's own tests, such as `gc`, again and again for some seconds. It prints what ever failed."""

import importlib
import json
import sys
import time
import unittest

name, seconds = sys.argv[1:]
module, end = importlib.import_module(f"test.test_{name}"), time.monotonic() + float(seconds)
failed, result = set(), None
while not result or time.monotonic() < end:
    result = unittest.defaultTestLoader.loadTestsFromModule(module).run(unittest.TestResult())
    failed |= {getattr(test, "test_case", test).id().partition(".")[2] for test, _ in result.failures + result.errors}
print(json.dumps({"run": result.testsRun - len(result.skipped), "failed": sorted(failed)}))
