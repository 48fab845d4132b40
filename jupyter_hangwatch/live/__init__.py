"""The only way in which a thread of ours reaches the frames and objects of a running program.

Whatever holds a frame or an object keeps it alive, and Python code can lose the GIL at any moment. So our Python code
holds neither. It holds a `paths.Path`, which says how to get there. Reading a path is one call into C, which runs no
bytecode, keeps the GIL, lets go of all that it touched, and returns only plain values.

`objects` and `frames` build on that. To add a reading, use their functions. If you must extend a path, call only
functions that are written in C and that, for the types which can get there, neither call back nor release the GIL.

The package imports nothing else of ours, because its source is also sent to Dask's workers.
"""
