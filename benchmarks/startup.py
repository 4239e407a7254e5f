"""Measures the seconds and peak memory from the command to the end of the first training step.

Usage: python benchmarks/startup.py [the arguments of `taiyaku train`]
"""

import os
import resource
import sys
import time


def main() -> None:
    start_time = time.perf_counter()
    # Imported here, because the imports are part of the start-up time.
    from taiyaku import cli
    from taiyaku.training.step import TrainStep

    run_step = TrainStep.__call__

    def run_step_and_exit(*arguments: object) -> None:
        run_step(*arguments)
        peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"First step after {time.perf_counter() - start_time:.1f} s, with at most {peak_mib:.0f} MiB.", flush=True
        )
        os._exit(0)

    TrainStep.__call__ = run_step_and_exit
    sys.argv.insert(1, "train")
    cli.main()


if __name__ == "__main__":
    main()
