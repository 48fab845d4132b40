"""Reads the values of a running program from another thread, through the stand-ins of `live`.

Nothing here runs the user's code or waits for a GPU. So only exact built-in types are used directly. A few well-known
types are read through their stored attributes, and anything else is only named.
"""
