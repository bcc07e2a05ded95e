"""Run benchmarks: python -m benchmarks --shared DIR [NAME...]"""

import argparse
import pkgutil
from importlib import import_module
from pathlib import Path

import benchmarks

MODULE_NAMES = (module.name for module in pkgutil.iter_modules(benchmarks.__path__))
BENCHMARK_NAMES = [name for name in MODULE_NAMES if name != "harness" and not name.startswith("_")]

parser = argparse.ArgumentParser(description="Run benchmarks on an otherwise idle machine.")
parser.add_argument(
    "--shared", type=Path, required=True, help="the directory with cases/ and records/"
)
parser.add_argument(
    "names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARK_NAMES)}; all by default"
)
arguments = parser.parse_args()
if unknown_names := set(arguments.names) - set(BENCHMARK_NAMES):
    parser.error(f"no such benchmark: {', '.join(sorted(unknown_names))}")
for name in arguments.names or BENCHMARK_NAMES:
    for table in import_module(f"benchmarks.{name}").run_benchmark(arguments.shared.resolve()):
        print(table.to_markdown(), end="\n\n", flush=True)
