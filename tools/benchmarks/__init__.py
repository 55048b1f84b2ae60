"""The rows of tools/benchmark.py, how they are timed, and how the results are shown."""
