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
_MOST_OF_ONE = 10_000  # Each object that a copy looks at costs it a page of memory.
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
    while is_a(array.base, "numpy", "ndarray"):
        array = array.base
    return array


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
    for value in reachable(values, _MOST_OF_ONE):
        if is_array(value) and not mapped_arrays.is_mapping(root := root_of(value)):
            sizes[id(root)] = max(sizes.get(id(root), 0), value.nbytes)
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
        for value in reachable(values, _MOST_OF_ONE):
            if is_array(value) or is_known(value, "numpy", "memmap"):
                views.setdefault(id(root_of(value)), []).append(value)
        self._by_id = {key: root_of(each[0]) for key, each in views.items() if _is_needed_whole(each)}
        # A tensor's own memory is saved by the tensor.
        lent = (root for root in self._by_id.values() if not is_a(root.base, "torch", "Tensor"))
        self._by_address = sorted((root for root in lent if not root.dtype.hasobject), key=address)

    def __contains__(self, root: Any) -> bool:
        return id(root) in self._by_id

    def around(self, start: int, size: int) -> Any:
        """The one whose memory includes these bytes, or None."""
        index = bisect.bisect(self._by_address, start, key=address)
        root = self._by_address[index - 1] if index else None
        return root if root is not None and start + size <= address(root) + root.nbytes else None


def _is_needed_whole(views: list[Any]) -> bool:
    root = root_of(views[0])
    if not root.flags.forc:
        return False
    if any(view.nbytes == root.nbytes for view in views):
        return True
    neighbours = itertools.pairwise(sorted(map(span, views)))
    return any(start + size > following for (start, size), (following, _) in neighbours)


def view_recipe(array: Any, roots: Roots) -> tuple[Any, ...] | None:
    root = root_of(array)
    if root is array or root not in roots or not is_array(root) or not array.size:
        return None
    if root.dtype.hasobject or root.dtype.kind in "mM":
        return None
    return type(array), (array.shape, array.dtype, root, address(array) - address(root), array.strides)


def numpy_would_copy(array: Any) -> bool:
    is_plain = array.flags.forc and array.dtype.kind not in "mM"
    return bool(array.nbytes >= LARGE and not array.dtype.hasobject and not is_plain)


def pieces(array: Any) -> Iterator[bytes]:
    flags = ["external_loop", "buffered"]
    for piece in sys.modules["numpy"].nditer(array, flags, order="C", buffersize=LARGE // array.itemsize + 1):
        yield piece.tobytes()
