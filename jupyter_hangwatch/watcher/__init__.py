"""The process that watches one kernel from outside, and so works while the GIL is held."""
