"""Readings of a live process. Each returns a value or `Unavailable`, never a made-up zero."""
