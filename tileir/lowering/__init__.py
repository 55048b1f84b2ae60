"""From placed tiles to per-thread code, and from there to PTX or to the host's LLVM."""
