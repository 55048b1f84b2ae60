"""Index expressions and layouts. Nothing here knows MLIR."""
