"""From per-thread code to PTX."""
