"""Python's control flow on run-time values.

`source` finds a function's syntax tree, `jumps` turns its break, continue and return into flags, and `rewrite` turns
each branch and loop into closures and a call to `branches` or `loops`. Those run as Python where the condition is
known, and otherwise trace the closures into `scf` ops, carrying what `state` finds changed.
"""
