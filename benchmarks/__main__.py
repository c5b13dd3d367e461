"""Run benchmarks, and print each as a Markdown table: python -m benchmarks [SUITE ...] [--seed N]."""

import argparse
import os
from importlib import import_module

SUITES = ["search", "release", "scale", "operations", "reading", "service", "learning", "simulators", "estimates"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all), or deep (needs PyTorch)"
)
parser.add_argument("--seed", type=int, default=100, help="the seed of the random task families")
arguments = parser.parse_args()
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in the command and the service; also for the baselines
for suite in arguments.suites or SUITES:
    print(f"\n## {suite}")
    import_module(f"benchmarks.{suite}").run(arguments.seed)
