"""How far a loop has got through what it iterates over, and how long that is."""

from __future__ import annotations

import bisect
import collections
import gc
import io
import operator
import os
import sys
import time
import types
from collections.abc import Callable
from typing import Any

from jupyter_hangwatch.agent.values import objects
from jupyter_hangwatch.agent.values.objects import DICTIONARIES, attribute, length
from jupyter_hangwatch.live import frames
from jupyter_hangwatch.live import objects as live
from jupyter_hangwatch.live.objects import find, identity, is_a, is_exactly, is_known, path_of
from jupyter_hangwatch.live.paths import Part, Path, UnreadableError, has_identity, identities, lacks_type

_CHUNK, _MOST_SEARCHED = 10_000, 400_000  # Items. A search takes about 100 ns for each.
_MOST_UNORDERED = 400_000
_FILES = (io.TextIOWrapper, io.BufferedReader, io.FileIO)
_INNER_FILES = {"TextIOWrapper": "buffer", "BufferedReader": "raw", "BufferedRandom": "raw", "GzipFile": "fileobj"}
_INNER_FILES |= {"BZ2File": "_fp", "LZMAFile": "_fp"}
_HEAP_SEARCH_SPACING = 500  # A loop that starts again and again spends at most one part in so many on our searches.


def total(iterable: Any) -> int:
    if is_exactly(iterable, *_FILES):
        return os.fstat(_descriptor(iterable)).st_size
    if is_a(iterable, "tqdm", "tqdm"):
        return total(attribute(iterable, "iterable"))
    if is_a(iterable, "torch", "DataLoader"):
        return _batches(iterable)
    return length(iterable)


def _descriptor(file: object) -> int:
    """`fileno` of an outer file would call that of the inner one, which may be the user's."""
    while not is_exactly(file, io.FileIO):
        file = attribute(file, _INNER_FILES[live.kind_of(file).name])
    return int(path_of(file).call(io.FileIO.fileno).one())


def _batches(loader: object) -> int:
    sampler, size = attribute(loader, "sampler"), attribute(loader, "batch_size")
    if not is_known(sampler, "torch", "RandomSampler", "SequentialSampler") or type(size) is not int:
        raise UnreadableError("sampler")
    samples = live.attribute_or(sampler, "_num_samples") or length(attribute(loader, "dataset"))
    return samples // size if attribute(loader, "drop_last") is True else -(-samples // size)


class PositionFinder:
    """It remembers where each search ended. There is one for each run."""

    def __init__(self) -> None:
        self._last_found: dict[int, int] = {}
        self._last_item: dict[int, int] = {}
        self._iterators: dict[int, Path | None] = {}
        self._next_heap_search = 0.0

    def position(self, iterable: Any, item: Any, part: int | None = None) -> int:
        """`item` is the loop's current item, or the element of it that has the index `part`."""
        if type(iterable) is range and type(item) is int:
            return iterable.index(item)
        if is_exactly(iterable, *_FILES):
            return os.lseek(_descriptor(iterable), 0, os.SEEK_CUR)
        if is_a(iterable, "tqdm", "tqdm"):
            return self.position(attribute(iterable, "iterable"), item, part)
        if is_a(iterable, "torch", "DataLoader"):
            return self._batch(iterable)
        if item is None:
            raise UnreadableError("the item is unknown")
        if is_a(iterable, "pandas", "Index"):
            inner = "_range" if is_a(iterable, "pandas", "RangeIndex") else "_data"
            return self.position(attribute(iterable, inner), item)
        if is_a(iterable, "pandas", "Series"):
            block = objects.item(attribute(iterable, "_mgr", "blocks"), 0)
            return self.position(attribute(block, "values"), item, part)
        if is_known(iterable, "numpy", "ndarray"):
            return self._in_array(iterable, item, part)
        if is_exactly(iterable, list, tuple):
            return self._search(iterable, identity(item), lambda chunks: _identities(chunks.flat(), part))
        if is_exactly(iterable, set, frozenset, *DICTIONARIES) and part is None:
            return _only_index(_in_order(iterable).flat(), item)
        raise UnreadableError("position")

    def position_of_value(self, mapping: Any, item: object) -> int:
        if not is_exactly(mapping, *DICTIONARIES):
            raise UnreadableError("values")
        values = collections.OrderedDict.values if is_exactly(mapping, collections.OrderedDict) else dict.values
        return _only_index(_in_order(mapping).call(values).flat(), item)

    def _in_array(self, array: Any, item: Any, part: int | None) -> int:
        kind, dimensions = path_of(array).call(operator.attrgetter("dtype.kind")).one(), attribute(array, "ndim")
        if dimensions > 1 and is_known(item, "numpy", "ndarray") and part is None:  # A row is a view of the array.
            row, rest = divmod(_start(item) - _start(array), path_of(array).call(getattr, "strides").item(0).one())
            if rest or not 0 <= row < length(array):
                raise UnreadableError("it is no row of the array")
            return int(row)
        if dimensions == 1 and kind == "O":
            return self._search(array, identity(item), lambda chunks: _identities(chunks.flat(), part))
        if dimensions != 1 or kind not in "fiuU" or part is not None or not is_exactly(item, int, float, str):
            raise UnreadableError("array")
        # NumPy's own `==` would release the GIL.
        as_lists = operator.methodcaller("tolist")
        return self._search(array, item, lambda chunks: chunks.call(as_lists).flat().only(int, float, str))

    def _search(self, sequence: Any, key: Any, keys_of: Part) -> int:
        """`keys_of` makes plain keys from slices of the sequence. It goes on from the last find, and so stays cheap."""

        def indices(start: int, size: int) -> list[int]:
            keys = keys_of(path_of(sequence).call(operator.getitem, slice(start, start + size)))
            return keys.indices(lambda p: p.call(operator.eq, key)).slice(0, 2).read()

        which, size = identity(sequence), length(sequence)
        start = self._last_found.get(which, 0)
        if self._last_item.get(which) == key and indices(start, 1):
            return start
        for _ in range(min(_MOST_SEARCHED, size + 2 * _CHUNK) // _CHUNK):
            start = start if start < size else 0
            found = indices(start, 2 * _CHUNK)
            if found and found[0] < _CHUNK:
                if len(found) > 1:
                    raise UnreadableError("it occurs twice")
                self._last_found[which], self._last_item[which] = start + found[0], key
                return start + found[0]
            self._last_found[which] = start = start + _CHUNK
        raise UnreadableError("not found")

    def _batch(self, loader: Any) -> int:
        module = sys.modules["torch.utils.data.dataloader"]
        kinds = (module._SingleProcessDataLoaderIter, module._MultiProcessingDataLoaderIter)

        def search() -> Path:
            is_its = has_identity(identity(attribute(loader, "dataset")))
            return _instances(kinds).where(lambda p: is_its(live.stored_in(p, "_dataset")))

        return max(0, int(attribute(self._found_once(identity(loader), search), "_num_yielded")) - 1)

    def groups(self) -> tuple[int, int]:
        """The position and the total of the one loop over a pandas `groupby` that is running."""
        module = sys.modules["pandas.core.groupby.ops"]

        def search() -> Path:
            splitter = _only_one(_instances((module.FrameSplitter, module.SeriesSplitter)))
            generators = Path.rooted_at(splitter.call(gc.get_referrers)).flat().only(types.GeneratorType)
            return generators.where(lambda p: p.call(getattr, "__qualname__").call("DataSplitter.__iter__".__eq__))

        [frame] = frames.frames_of(self._found_once(identity(module), search).path)
        variables = frame.variables(["starts", "start"])
        starts = path_of(variables["starts"]).call(operator.methodcaller("tolist"))
        done = starts.call(bisect.bisect_left, objects.plain(variables["start"])).one()
        return int(done), length(variables["starts"])

    def _found_once(self, key: int, search: Callable[[], Path]) -> Any:
        """Searching the heap holds the GIL for about 20 ms for each million objects, so it is done once for a loop."""
        known = self._iterators.get(key, Path.over(()))
        if known and (found := live.find_all(known, 1)):
            return found[0]
        if known is None or time.monotonic() < self._next_heap_search:
            raise UnreadableError("iterator")
        started, self._iterators[key] = time.monotonic(), None
        try:
            self._iterators[key] = known = _only_one(search())
        finally:
            self._next_heap_search = time.monotonic() + _HEAP_SEARCH_SPACING * (time.monotonic() - started)
        return find(known)


def _instances(kinds: tuple[type, ...]) -> Path:
    return Path.returned_by(gc.get_referrers, *kinds).flat().only(*kinds)


def _only_one(path: Path) -> Path:
    return live.weakly(path.into(list).where(lambda p: p.call(len).call(operator.eq, 1)).flat())


def _identities(items: Path, part: int | None) -> Path:
    """Identities are compared, since `==` could be the user's."""
    if part is not None:
        others = items.replace(lacks_type(tuple, list), lambda p: p.constant(()))  # An empty one ends the search.
        items = others.call(operator.getitem, part)
    return identities(items)


def _in_order(collection: Any) -> Path:
    """Going through an `OrderedDict` hashes its keys."""
    if length(collection) > _MOST_UNORDERED:
        raise UnreadableError("it is too long")
    is_ordered = is_exactly(collection, collections.OrderedDict)
    return objects.with_plain_keys(collection) if is_ordered else path_of(collection)


def _only_index(items: Path, item: object) -> int:
    [index] = identities(items).indices(lambda p: p.call(operator.eq, identity(item))).slice(0, 2).read()
    return int(index)


def _start(array: object) -> int:
    return int(path_of(array).call(getattr, "__array_interface__").call(dict.get, "data").item(0).one())
