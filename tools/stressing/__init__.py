"""The parts of `tools/stress.py`. They use only the public API, so that they can test any release."""
