"""Finds the NumPy arrays among the variables, and the memory that they share."""

from __future__ import annotations

import bisect
import gc
import itertools
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from jupyter_hangwatch.model.exact_types import is_a, is_known
from jupyter_hangwatch.recovery.rescue import mapped_arrays

LARGE = 1 << 20
_MOST_VISITED = 300_000
MOST_OF_ONE = 10_000  # Each object that a copy looks at costs it a page of memory.
_OPAQUE = (type, types.ModuleType, types.FunctionType, types.FrameType, types.CodeType)


def reachable(roots: Iterable[Any], most_of_one: int = _MOST_VISITED) -> Iterator[Any]:
    """The objects within these values, the nearest first, up to a limit. No code of theirs is run."""
    found = list(roots)
    seen = set(map(id, found))
    for value in found:
        yield value
        if not issubclass(type(value), _OPAQUE) and len(found) < _MOST_VISITED:
            parts = value.values() if type(value) is dict else value if type(value) is list else gc.get_referents(value)
            for part in list(itertools.islice(parts, most_of_one)):
                if id(part) not in seen and type(part) not in (int, float, str):
                    seen.add(id(part))
                    found.append(part)


def is_array(value: Any) -> bool:
    return is_known(value, "numpy", "ndarray")


def root_of(array: Any) -> Any:
    base = array.base.base if is_a(array.base, "numpy", "DummyArray") else array.base  # `as_strided` puts that between.
    return root_of(base) if is_a(base, "numpy", "ndarray") else array


def address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def span(array: Any) -> tuple[int, int]:
    """The lowest address of its items, and the bytes from there to the end of the highest."""
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    size = sum(map(abs, reaches)) + array.itemsize if array.size else 0
    return address(array) + sum(reach for reach in reaches if reach < 0), size


def least_size(values: Iterable[Any]) -> int:
    """A lower bound for the bytes that saving these will take."""
    sizes: dict[int, int] = {}
    for value in reachable(values, MOST_OF_ONE):
        if is_array(value) and not mapped_arrays.is_mapping(root := root_of(value)):
            sizes[id(root)] = max(sizes.get(id(root), 0), min(value.nbytes, root.nbytes))
        elif type(value) in (bytes, bytearray):
            sizes[id(value)] = len(value)
    return sum(sizes.values())


class Roots:
    """The arrays whose memory is saved whole, so that a view of it stays a view.

    They are those that the values hold in full, or in parts that overlap. Any other view is saved as an array of its
    own, because what it was cut from may be far larger.
    """

    def __init__(self, values: Iterable[Any]) -> None:
        views: dict[int, list[Any]] = {}
        buffers: set[int] = set()
        for value in reachable(values, MOST_OF_ONE):
            if is_a(value, "numpy", "ndarray"):
                views.setdefault(id(root_of(value)), []).append(value)
            elif type(value) is bytearray or is_known(value, "array", "array"):
                buffers.add(id(value))
        self._by_id = {key: root_of(each[0]) for key, each in views.items() if _is_needed_whole(each)}
        self._shared = {key for key in self._by_id if len(views[key]) > 1}
        self._buffers = buffers
        # A tensor's own memory is saved by the tensor.
        lent = (root for root in self._by_id.values() if is_only_an_array(root) or mapped_arrays.is_mapping(root))
        lent = (root for root in lent if not is_a(root.base, "torch", "Tensor"))
        self._by_address = sorted((root for root in lent if not root.dtype.hasobject), key=address)

    def __contains__(self, root: Any) -> bool:
        return id(root) in self._by_id

    def is_shared(self, array: Any) -> bool:
        """Whether it shows memory that belongs to another of the values, or that another shows too."""
        root = root_of(array)
        owner = root.base.obj if type(root.base) is memoryview else root.base
        return id(owner) in self._buffers or (root is not array and id(root) in self._shared)

    def around(self, start: int, size: int) -> Any:
        """The one whose memory includes these bytes, or None."""
        index = bisect.bisect(self._by_address, start, key=address)
        root = self._by_address[index - 1] if index else None
        return root if root is not None and start + size <= address(root) + root.nbytes else None


def _is_needed_whole(views: list[Any]) -> bool:
    root = root_of(views[0])
    if not root.flags.forc:
        return False
    if any(view.nbytes >= root.nbytes for view in views):
        return True
    neighbours = itertools.pairwise(sorted(map(span, views)))
    return any(start + size > following for (start, size), (following, _) in neighbours)


def is_only_an_array(value: Any) -> bool:
    """Whether its class leaves pickling to NumPy, so that its items and its attributes are all there is to it."""
    if is_array(value):
        return True
    kind, names = type(value), {"__reduce__", "__reduce_ex__", "__getstate__", "__setstate__"}
    picklers = {base.__name__ for base in kind.__mro__ if names & vars(base).keys()}
    return picklers <= {"ndarray", "MaskedArray", "object"} and "_mmap" not in getattr(value, "__dict__", ())


def can_stay_view(array: Any, root: Any) -> bool:
    start, size = span(array)
    is_inside = size and address(root) <= start <= address(root) + root.nbytes - size
    # NumPy lends no memory that has references in it, and its own pickle of dates changes their byte order.
    kind = root.dtype.kind
    is_lent = kind == array.dtype.kind == "O" if root.dtype.hasobject else root.dtype.isnative or kind not in "mM"
    return bool(is_inside and is_lent and is_only_an_array(root))


def numpy_would_copy(array: Any) -> bool:
    is_plain = array.flags.forc and array.dtype.kind not in "mM"
    return bool(array.nbytes >= LARGE and not array.dtype.hasobject and not is_plain)


def pieces(array: Any, order: str) -> Iterator[bytes]:
    flags = ["external_loop", "buffered"]
    for piece in sys.modules["numpy"].nditer(array, flags, order=order, buffersize=LARGE // array.itemsize + 1):
        yield piece.tobytes()
