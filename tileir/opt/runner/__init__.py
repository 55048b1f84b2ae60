"""`tileir-run`: launches a kernel from a file of IR on arrays, so that a lit test can execute what it checks."""

from __future__ import annotations

import sys

from tileir.opt.supervisor import Activity, supervise


def main() -> int:
    def work(activity: Activity) -> int:
        from tileir.opt.runner.launching import run  # after the fork, because MLIR and NumPy start threads

        return run(sys.argv[1:], activity)

    return supervise(work)
