"""From per-thread code to calls into the CPU model and the checker."""
