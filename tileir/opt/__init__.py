"""`tileir-opt`: runs passes on IR from the command line, in the manner of `mlir-opt`."""

from __future__ import annotations

import sys

from tileir.opt.supervisor import Activity, supervise


def main() -> int:
    def work(activity: Activity) -> int:
        from tileir.opt.driver import run  # after the fork, because MLIR and NumPy start threads

        return run(sys.argv[1:], activity)

    return supervise(work)
