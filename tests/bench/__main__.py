"""Runs the benchmarks. Everything happens in scratch homes and on loopback."""

import argparse
import importlib
import multiprocessing
import os
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SUITES = ("commands", "screen", "ingest", "codex", "scale", "plugin")


class Bench:
    def __init__(self, options, scratch):
        self._scratch, self.seed, self.path = scratch, options.seed, os.environ["PATH"]
        self.kept = Path(options.keep or scratch) / f"seed-{options.seed}"
        self.ccusage = shutil.which("ccusage")

    def scratch(self):
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def say(self, what, figure):
        print(f"{what:<72}{figure:>18}", flush=True)


def run_suite(name, bench):
    importlib.import_module(f"tests.bench.{name}").run(bench)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"of {', '.join(SUITES)}; scale needs 10 GB of disk, and plugin the real client",
    )
    parser.add_argument("--keep", metavar="FOLDER", help="keep the generated histories here for the next run")
    parser.add_argument("--seed", type=int, default=1, help="another seed gives other histories")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sidemeter-bench-") as scratch:
        for suite in options.suites or SUITES:
            # Each in a process of its own, so that none measures the memory that another left behind.
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                pool.submit(run_suite, suite, Bench(options, scratch)).result()


main()
