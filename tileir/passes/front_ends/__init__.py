"""What other front ends write, rewritten to the few ops that the rest of the passes know."""
