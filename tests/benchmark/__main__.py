"""Times every feature on synthetic inputs, and prints the worst figure over the seeds."""

import argparse
import tempfile
from pathlib import Path

from tests.benchmark.suites import SUITES


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2])
    arguments = parser.parse_args()
    print("| Work | Figure | Target |\n|---|---|---|")
    for name in arguments.only:
        for figures in zip(*(_run(SUITES[name], seed) for seed in arguments.seeds), strict=True):
            print(_row(max(figures)), flush=True)


def _run(suite, seed):
    with tempfile.TemporaryDirectory() as folder:
        return list(suite(Path(folder), seed))


def _row(figure):
    target = "" if figure.target is None else _rounded(figure.target)
    missed = ", **missed**" if target and figure.value > figure.target else ""
    return f"| {figure.name} | {_rounded(figure.value)} {figure.unit} | {target}{missed} |"


def _rounded(value):
    return f"{value:.2g}" if value < 10 else f"{value:.0f}"


if __name__ == "__main__":
    main()
