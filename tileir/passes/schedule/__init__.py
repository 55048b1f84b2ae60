"""Who does what, and when: warps, roles, pipes, waits and the order of blocks."""
