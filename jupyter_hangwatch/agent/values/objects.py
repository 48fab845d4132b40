"""The attributes, lengths and descriptions of single objects."""

from __future__ import annotations

import collections
import contextlib
import dis
import inspect
import threading
import types
from typing import Any

from jupyter_hangwatch.model.exact_types import is_a, is_exactly, is_known, type_name

PLAIN = (int, float, bool, str, bytes, complex, type(None))
COLLECTIONS = (list, tuple, dict, set, frozenset, range, bytearray)
COLLECTIONS += (collections.deque, collections.OrderedDict, collections.defaultdict, collections.Counter)  # type: ignore[assignment]
_LONGEST_TEXT, _MOST_ITEMS, _MOST_BITS = 80, 32, 4096
_LEN_OF_ATTRIBUTE = {"LOAD_GLOBAL", "LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_ATTR", "CALL_FUNCTION", "CALL"}
_NO_EFFECT = {"RESUME", "PRECALL", "RETURN_VALUE", "PUSH_NULL", "NOP"}


class UnreadableError(Exception):
    """Reading it could run code that we do not know."""


def attribute(owner: Any, name: str) -> Any:
    """A stored attribute. A property is never called."""
    if name in ("shape", "size", "ndim") and is_known(owner, "numpy", "ndarray"):
        return getattr(owner, name)
    if name == "shape" and is_known(owner, "torch", "Tensor", "Parameter"):
        return tuple(owner.shape)
    if name == "shape" and is_a(owner, "pandas", "DataFrame", "Series"):
        return tuple(map(length, reversed(attribute(attribute(owner, "_mgr"), "axes"))))
    if name in ("index", "columns") and is_a(owner, "pandas", "DataFrame", "Series"):
        return attribute(attribute(owner, "_mgr"), "axes")[-1 if name == "index" else 0]
    if is_a(owner, "traitlets", "HasTraits") and name in (traits := inspect.getattr_static(owner, "_trait_values")):
        return traits[name]
    found = inspect.getattr_static(owner, name)
    # Cython stores the fields of pandas' inner classes behind this kind of descriptor.
    is_field = type(found) is types.GetSetDescriptorType and found.__objclass__.__module__ == "pandas._libs.internals"
    if type(found) is types.MemberDescriptorType or (is_field and name in ("axes", "blocks", "values")):
        return found.__get__(owner)
    if type(found) is not types.BuiltinFunctionType and inspect.getattr_static(type(found), "__get__", None):
        raise UnreadableError(name)
    return found


def plain(value: Any) -> Any:
    """The built-in number for one of NumPy's, or for a tensor that is a single number on the CPU."""
    if is_a(value, "numpy", "number", "bool", "bool_", "str_") and is_known(value, "numpy", type_name(type(value))):
        return value.item()
    if is_known(value, "torch", "Tensor") and not value.shape and value.device.type == "cpu":
        return value.item()
    return value


def length(value: Any) -> int:
    if is_exactly(value, str, bytes, *COLLECTIONS) or is_known(value, "numpy", "ndarray"):
        return len(value)
    if is_a(value, "pandas", "RangeIndex"):
        return len(attribute(value, "_range"))
    if is_a(value, "pandas", "MultiIndex"):
        return length(list.__getitem__(attribute(value, "_codes"), 0))
    if is_a(value, "pandas", "Index"):
        data = attribute(value, "_data")
        return len(data) if is_known(data, "pandas", type_name(type(data))) else length(data)
    if is_a(value, "pandas", "DataFrame", "Series") or is_known(value, "torch", "Tensor"):
        return int(attribute(value, "shape")[0])
    if is_known(value, "torch", "TensorDataset"):
        return length(attribute(value, "tensors")[0])
    if is_known(value, "queue", "Queue", "LifoQueue", "PriorityQueue"):
        return length(attribute(value, "queue"))
    if is_known(value, "_queue", "SimpleQueue"):
        return int(value.qsize())
    return _length_by_method(value)


def _length_by_method(value: object) -> int:
    """Most datasets define `__len__` as `len(self.something)`, as an attribute or as a number. We work that out."""
    method = inspect.getattr_static(type(value), "__len__")
    steps = [step for step in dis.get_instructions(method.__code__) if step.opname not in _NO_EFFECT]
    if len(steps) == 1 and type(steps[0].argval) is int and "FAST" not in steps[0].opname:
        return steps[0].argval
    if not all(step.opname in _LEN_OF_ATTRIBUTE for step in steps):
        raise UnreadableError("__len__")
    calls = sum(step.opname.startswith("CALL") for step in steps)
    if calls > 1 or (calls and steps[0].argval != "len"):
        raise UnreadableError("__len__")
    first, *attributes = steps[1:-1] if calls else steps
    found = method.__globals__[first.argval] if first.opname == "LOAD_GLOBAL" else value
    for step in attributes:
        found = attribute(found, step.argval)
    return found if not calls and type(found) is int else length(found)


def describe(value: Any) -> dict[str, Any]:
    """The fields of a `model.values.Value`."""
    identity, value = id(value), plain(value)
    if is_exactly(value, *PLAIN):
        is_finite = is_exactly(value, int, float) and -1e18 < value < 1e18
        digest = hash(value if is_exactly(value, str, bytes, int) else repr(value))
        return {"text": _scalar_text(value), "number": value if is_finite else None, "digest": digest}
    if text := error_text(value):
        return {"text": text, "kind": "error", "identity": identity}
    name = type_name(type(value))
    if is_exactly(value, *COLLECTIONS):
        content = _small_content(value)
        text = content if content and len(content) <= _LONGEST_TEXT else f"{name} of {len(value):,}"
        return {"text": text, "kind": "collection", "digest": hash((content, len(value))), "identity": identity}
    kind = "widget" if is_a(value, "ipywidgets", "Widget") else "task" if _is_task_of_main_thread(value) else "other"
    digest = 0
    with contextlib.suppress(Exception):
        digest = length(value)
    return {"text": name, "kind": kind, "digest": digest, "identity": identity}


def _is_task_of_main_thread(value: Any) -> bool:
    loop = value.get_loop() if is_known(value, "_asyncio", "Task") else None
    return bool(inspect.getattr_static(loop, "_thread_id", None) == threading.main_thread().ident)


def _scalar_text(value: Any) -> str:
    if type(value) is float:
        return repr(float(f"{value:.6g}"))
    if type(value) is int and value.bit_length() > 200:
        return f"an int of {value.bit_length():,} bits"
    if is_exactly(value, str, bytes) and len(value) > _LONGEST_TEXT:
        return f"{value[: _LONGEST_TEXT // 2]!r}…"
    return repr(value)


def _small_content(value: Any) -> str:
    if len(value) > _MOST_ITEMS:
        return ""
    items = [*value, *value.values()] if is_exactly(value, dict) else list(value)
    is_small = all(is_exactly(item, *PLAIN) and is_moderate(item, _LONGEST_TEXT) for item in items)
    return repr(value) if is_small and is_exactly(value, list, tuple, set, dict, range) else ""


def is_moderate(value: Any, most: int) -> bool:
    """Whether working with this plain value is quick."""
    if type(value) is int:
        return value.bit_length() <= _MOST_BITS
    return not is_exactly(value, str, bytes) or len(value) <= most


def error_text(value: Any, depth: int = 2) -> str:
    """Such as "KeyError: 'region'" or "HTTP 429". Empty for anything that is no error."""
    if (
        is_a(value, "requests", "Response")
        or is_a(value, "httpx", "Response")
        or is_a(value, "botocore", "AWSResponse")
    ):
        status = inspect.getattr_static(value, "status_code", None)
        return f"HTTP {int(status)}" if type(status) is int and status >= 400 else ""
    if is_a(value, "urllib3", "BaseHTTPResponse", "HTTPResponse"):
        status = attribute(value, "status")
        return f"HTTP {status}" if type(status) is int and status >= 400 else ""
    if not issubclass(type(value), BaseException):
        return ""
    arguments = BaseException.__dict__["args"].__get__(value)[:3]
    show = repr if type(value) is KeyError else str
    parts = [show(each[:300]) if type(each) is str else "" for each in arguments]
    parts += [error_text(each, depth - 1) for each in arguments if depth]
    if is_a(value, "urllib", "HTTPError"):
        parts = [f"HTTP {plain_text(attribute(value, 'code'))}"]
    message = " ".join(filter(None, parts)).partition("\n")[0]
    return f"{type_name(type(value))}: {message}"[:300] if message else type_name(type(value))


def plain_text(value: object) -> str:
    return _scalar_text(value) if is_exactly(value, *PLAIN) else type_name(type(value))
