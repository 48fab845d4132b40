"""Reads who waits for what, in the shape of `model.waits.Waits`."""
