"""Reads what the passes did with a kernel out of its IR, for `explain()`."""
