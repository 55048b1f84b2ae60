"""What `ti.experimental` exports. It emits the ops that the passes otherwise make; they check how those are used."""
