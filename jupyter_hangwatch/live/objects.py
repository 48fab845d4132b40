"""Stand-ins for a program's objects, and their types and stored attributes.

A value here is either plain, and then it is itself, or a `Live`. The functions also take objects that are ours.
"""

from __future__ import annotations

import collections
import functools
import itertools
import operator
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from jupyter_hangwatch.live.paths import (
    MISSING,
    WITHHELD,
    Attempt,
    Part,
    Path,
    UnreadableError,
    has_identity,
    identities,
    identity_of,
    lacks_type,
    same,
)

# A metaclass can override `kind.__mro__` and the rest, but not these.
_MRO, _MEMBERS, _NAME, _MODULE = (vars(type)[f"__{name}__"].__get__ for name in ("mro", "dict", "name", "module"))
_FIELDS = (types.MemberDescriptorType, type(vars(collections.namedtuple("Pair", "first"))["first"]))
_MOST_KINDS = 2000
_made = itertools.count(1)


class Kind:
    """A class, which this does not keep alive."""

    __slots__ = ("identity", "lineage", "name", "package", "reference")

    def __init__(self, reference: weakref.ref[type]) -> None:
        self.reference = reference
        bases = self.path.call(_MRO).flat().rows(identities, lambda p: p.call(_NAME), lambda p: _caught(p, _MODULE))
        names = [(module.partition(".")[0] if type(module) is str else "", name) for _, name, module in bases]
        self.identity: int = bases[0][0]
        self.package, self.name = names[0][0], names[0][1] if type(names[0][1]) is str else "object"
        self.lineage = frozenset(names)

    @property
    def path(self) -> Path:
        return Path.returned_by(self.reference).without(None)

    def member(self, name: str) -> Path:
        return members(self.path, name).slice(0, 1)

    def matches(self, path: Path) -> Path:
        # Python keeps one weak reference without a callback for each class.
        return path.call(type).call(weakref.ref).call(operator.is_, self.reference)

    def is_exactly(self, *kinds: type) -> bool:
        return self.identity in map(identity_of, kinds)

    def is_a(self, package: str, *names: str) -> bool:
        """Whether it is one of a package's classes, or a subclass."""
        return any((package, name) in self.lineage for name in names)

    def is_known(self, package: str, *names: str) -> bool:
        """The same for the very class, whose methods cannot have been overridden."""
        return self.package == package and self.name in names


_kinds: dict[int, Kind] = {}  # By the identity of the reference, which the entry keeps from being used again.


def _kind(reference: weakref.ref[type]) -> Kind:
    if not (kind := _kinds.get(id_ := identity_of(reference))):
        if len(_kinds) > _MOST_KINDS:
            _kinds.clear()
        kind = _kinds[id_] = Kind(reference)
    return kind


class Live:
    """Stands for the objects of one class at the end of a path. Unless it comes from `by_kind`, there is one."""

    __slots__ = ("_locate", "_path", "identity", "kind")

    def __init__(self, locate: Callable[[], Path], kind: Kind, identity: int = 0) -> None:
        self._locate, self.kind, self.identity = locate, kind, identity
        self._path: Path | None = None

    @property
    def path(self) -> Path:
        """The program may have put something else there, so every step checks the class again."""
        self._path = self._path or self._locate().where(self.kind.matches)
        return self._path


def kind_of(value: object) -> Kind:
    return value.kind if type(value) is Live else _kind(weakref.ref(type(value)))


def path_of(value: object) -> Path:
    return value.path if type(value) is Live else Path.over([value])


def identity(value: object) -> int:
    return value.identity if type(value) is Live else identity_of(value)


def is_exactly(value: object, *kinds: type) -> bool:
    return (value.kind.identity if type(value) is Live else identity_of(type(value))) in map(identity_of, kinds)


def is_a(value: object, package: str, *names: str) -> bool:
    return kind_of(value).is_a(package, *names)


def is_known(value: object, package: str, *names: str) -> bool:
    return kind_of(value).is_known(package, *names)


def find_each(path: Path, locate: Callable[[int, int], Path]) -> list[Any]:
    """A value for each item, or MISSING. `locate` makes the path to one of them from its index and its identity."""
    missing = identity_of(MISSING)
    found = []
    for index, (value, id_, reference) in enumerate(path.rows(same, identities, references=lambda p: p.call(type))):
        if value is WITHHELD:
            value = MISSING if id_ == missing else Live(functools.partial(locate, index, id_), _kind(reference), id_)
        found.append(value)
    return found


def find_all(path: Path, most: int) -> list[Any]:
    """The first items, each of which is found again by its identity."""
    items = path.without(MISSING)
    return find_each(items.slice(0, most), lambda _, id_: items.where(has_identity(id_)).slice(0, 1))


def find(path: Path) -> Any:
    """The first item."""
    first = path.slice(0, 1)
    found = find_each(first, lambda *_: first)
    if not found or found[0] is MISSING:
        raise UnreadableError("nothing is there")
    return found[0]


def find_new(path: Path) -> Any:
    """As `find`, for an object that each step makes anew. Its address is soon used again, and so is no identity."""
    if type(found := find(path)) is Live:
        found.identity = -next(_made)
    return found


def kinds_of(path: Path) -> list[Kind]:
    return [_kind(reference) for (reference,) in path.rows(references=lambda p: p.call(type))]


def by_kind(path: Path) -> list[Live]:
    """One stand-in for all the items of each class, so that thousands of them can be read in a step."""
    examples = path.tuples(lambda p: identities(p.call(type)), same).into(dict).call(dict.values).flat()
    return [Live(lambda: path, kind) for kind in kinds_of(examples)]


def members(kinds: Path, name: str) -> Path:
    """What each class and its bases define under a name."""
    definitions = kinds.call(_MRO).flat().call(_MEMBERS)
    return definitions.call(types.MappingProxyType.get, name, MISSING).without(MISSING)


def stored(owner: object, name: str, is_native: bool = False) -> Path:
    """The path to an attribute, or to MISSING. It leads nowhere if the attribute is a property or a method.

    `is_native` allows one that is computed in C. Say so only of a class whose source you have read.
    """
    return stored_in(path_of(owner).unless(computed(kind_of(owner), name, is_native)), name)


def computed(kind: Kind, name: str, is_native: bool = False) -> Path:
    """Leads to True if reading that attribute would call something."""
    others = kind.member(name).where(lacks_type(*_FIELDS, *[types.GetSetDescriptorType] * is_native))
    return members(others.call(type), "__get__").constant(True)


def stored_in(owners: Path, name: str) -> Path:
    """`computed` must have been checked. This goes past `__getattr__` and `__getattribute__`."""
    return _caught(owners, object.__getattribute__, name)


def _caught(path: Path, function: Callable[..., Any], *arguments: object) -> Path:
    """As `Path.call`, with MISSING for an AttributeError."""
    return path.call(functools.partial(Attempt, function), *arguments).call(getattr, "result", MISSING)


def attribute(owner: object, *names: str, is_native: bool = False) -> Any:
    """A stored attribute, then an attribute of that, and so on."""
    for name in names:
        if is_a(owner, "builtins", "type"):
            owner = find(members(path_of(owner), name))
        else:
            owner = find(stored(owner, name, is_native))
    return owner


def attribute_or(owner: object, name: str, default: Any = None) -> Any:
    try:
        return default if owner is None else attribute(owner, name)
    except UnreadableError:
        return default


def table(owners: Live, names: Sequence[str]) -> list[tuple[Any, ...]]:
    """For each object its identity and these attributes, of which WITHHELD marks any that is absent or not plain."""
    path = functools.reduce(Path.unless, (computed(owners.kind, name) for name in names), owners.path)
    return path.rows(identities, *(functools.partial(stored_in, name=name) for name in names))


def weak_paths(path: Path, label: Part) -> list[tuple[Any, Path]]:
    """For each item a plain label, and a short path that stays right wherever the program moves the item."""
    rows = path.rows(label, references=same)
    return [(each, Path.returned_by(reference).without(None)) for each, reference in rows]


def weakly(path: Path) -> Path:
    """Such a path to the first item."""
    if not (found := weak_paths(path.slice(0, 1), identities)):
        raise UnreadableError("nothing is there")
    return found[0][1]


def audited(weak_path: Path, name: str) -> Path:
    """For `gi_frame`, `__code__` and the like. They raise an audit event, and so must be the root of their path."""
    return Path.rooted_at(weak_path.call(getattr, name))
