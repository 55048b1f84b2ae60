"""Questions about a kernel's IR: its indices, bounds, aliasing and resources. They change nothing."""
