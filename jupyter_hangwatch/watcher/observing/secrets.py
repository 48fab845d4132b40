"""All that is known of one program's secrets. Every report passes through here before anything shows or stores it."""

from __future__ import annotations

import ast
import contextlib
import functools
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from jupyter_hangwatch.model.evidence import Evidence
from jupyter_hangwatch.model.report import Report, Row
from jupyter_hangwatch.verdict.masking import patterns, shapes
from jupyter_hangwatch.verdict.masking.known import KnownSecrets
from jupyter_hangwatch.verdict.masking.origins import Origin, of_name
from jupyter_hangwatch.verdict.masking.sources import Sources
from jupyter_hangwatch.verdict.masking.suspects import suspect_words

T = TypeVar("T")
_MOST_VALUES = 256  # A loop over the lines of a file gives new ones without end.
_MOST_WANTED = 32
# The system and its tools set these, and their values stand in paths and commands that must stay readable.
_SYSTEM_VARIABLE = re.compile(
    r"(?:\w*_)?(?:USER(?:NAME)?|LOGNAME|HOST(?:NAME)?|COMPUTERNAME|(?:OLD)?PWD|ENV|VERSION|LANG|TERM|COLORS|SESSION_NAME)"
    r"|(?:CUDA|NVIDIA|NV|NCCL|SLURM|PBS|LSB|XDG|LC|CONDA|PYTEST)_\w+"
)
_STRING = re.compile(r"""(?P<quote>["'])(?P<body>(?:\\.|(?!(?P=quote))[^\\…])*)(?P=quote)?(?P<is_key>:)?""")
_LABELS = {"id", "rule", "kind", "despite"}  # Programs compare these fields, and they hold only words of ours.
_NOT_SECRET = {"true", "false", "none", "null", "yes", "no", "on", "off", "0", "1", "...", "dummy", "test", "empty"}


def _secrets_in(text: str, origin: Origin) -> Iterator[str]:
    text = text.strip().removesuffix("...")
    yield from (part for part in patterns.secrets_in(text) if shapes.could_be_credential(part) or "://" in text)
    if origin is Origin.SECRET and text.lower() not in _NOT_SECRET and "://" not in text:
        if not (shapes.is_location(text) and re.search(r"^[/~.]|/.*\.|\.[a-z]{2,4}$", text)):
            yield text
    elif origin:
        # A line of a file may be `user:password`, `NAME=value` or a row of a table.
        parts = re.split(r"[:,;|]|=(?=[^=])|\s+", text) if "://" not in text and len(text.split()) <= 3 else ()
        yield from filter(shapes.could_be_credential, (part.strip("\"'") for part in parts))


def _strings_in(shown: str, origin: Origin) -> Iterator[tuple[str, Origin]]:
    """The strings in a value as it is shown, which may be a small container, and may have been cut short."""
    for match in _STRING.finditer(shown):
        body = match["body"]
        with contextlib.suppress(SyntaxError, ValueError):
            body = ast.literal_eval(f"{match['quote']}{body}{match['quote']}") if "\\" in body else body
        if not match["is_key"]:
            yield body, min(origin, Origin.OUTSIDE) if shown.startswith("{") else origin


class Secrets:
    """Any thread may use it."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self._lock = threading.RLock()
        self._lasting = set(filter(None, keys))
        self._recent: dict[str, None] = {}
        self._suspects: dict[int, set[str]] = {}  # By process.
        self._variables: set[tuple[str, str]] = set()
        self._sources = Sources()
        self._mask: Callable[[str, bool], str] | None = None

    @property
    def known(self) -> list[str]:
        with self._lock:
            return [*self._lasting, *self._recent, *(word for words in self._suspects.values() for word in words)]

    def note_environment(self, environment: Mapping[str, str]) -> None:
        with self._lock:
            for name, value in environment.items() - self._variables:
                self._variables.add((name, value))
                if (of_name(name) is Origin.SECRET and not name.endswith("PWD")) or re.search("(?:^|_)TOKEN$", name):
                    self._learn(value, Origin.SECRET, is_lasting=True)
                elif name not in ("PWD", "OLDPWD"):
                    is_systems = _SYSTEM_VARIABLE.fullmatch(name) and not of_name(name)
                    self._learn(value, Origin.UNKNOWN if is_systems else max(Origin.OUTSIDE, of_name(name)), True)

    def note_sources(self, codes: list[str]) -> None:
        """The newest come first."""
        if self._sources.facts.keys() == set(codes):
            return
        sources = Sources(codes, self._sources)  # This can take long, and the watcher's loop may want the lock.
        with self._lock:
            self._sources, self._mask = sources, None
            for origin, literal in sources.origins.literals():
                if origin:
                    self._learn(literal, origin, is_lasting=True)

    def wanted(self) -> list[str]:
        """The variables to read, so that their values are recognised in a command line or an error."""
        return list(self._sources.private)[:_MOST_WANTED]

    def note_values_in(self, evidence: Evidence) -> None:
        self._note_suspects_in(evidence)
        for scope in evidence.values.scopes if evidence.values else ():
            for expression, value in scope.values.items():
                self.note_value(expression, value.text)
        for name, value in (pair for waiter in evidence.waits.waiters for pair in waiter.arguments.items()):
            self.note_value(name, value.text)
        for item in (item for facts in evidence.child_facts.values() for item in facts.values):
            self.note_value(*item.split(" = ", 1))
        for worker in evidence.workers:
            self.note_values_in(worker.evidence)

    def _note_suspects_in(self, evidence: Evidence) -> None:
        with self._lock:
            # They are not limited to the newest, as values are, since one output may have any number of them.
            words = suspect_words(evidence, self._sources)
            if words != self._suspects.get(evidence.run.pid, set()):
                self._suspects[evidence.run.pid], self._mask = words, None

    def note_value(self, expression: str, shown: str) -> None:
        if "'" not in shown and '"' not in shown:
            return
        with self._lock, contextlib.suppress(SyntaxError):  # A comprehension has a variable named `.0`.
            origin = self._sources.origins.of(ast.parse(expression, mode="eval").body)
            for text, its_origin in _strings_in(shown, origin):
                self._learn(text, its_origin, is_lasting=False)

    def _learn(self, text: str, origin: Origin, is_lasting: bool) -> None:
        for secret in set(_secrets_in(text, origin)) - self._lasting - self._recent.keys():
            self._mask = None
            if is_lasting:
                self._lasting.add(secret)
            else:
                self._recent = dict.fromkeys([*self._recent, secret][-_MOST_VALUES:])

    def text(self, text: str) -> str:
        return self._masker()(text, False)

    def report(self, report: Report) -> Report:
        return _masked(report, self._masker())

    def _masker(self) -> Callable[[str, bool], str]:
        """A card is drawn again each second with nearly the same texts, so the results are kept."""
        with self._lock:
            if not self._mask:
                known, sources = KnownSecrets(self.known), self._sources

                @functools.lru_cache(maxsize=8192)
                def mask(text: str, is_symbol: bool) -> str:
                    return known.masked(text) if is_symbol else patterns.masked(text, known.spans(text), False, sources)

                self._mask = mask
            return self._mask


def _masked(value: T, mask: Callable[[str, bool], str], is_symbol: bool = False) -> T:
    """Goes through every field, so that a new one is masked without being named here."""
    result: Any = value
    if isinstance(value, str) and not isinstance(value, Enum):
        result = value and mask(value, is_symbol)
    elif isinstance(value, tuple):
        result = tuple(_masked(each, mask) for each in value)
    elif isinstance(value, Struct):
        fields = {name: each for name, each in asdict(value).items() if name not in _LABELS and name != "timeline"}
        is_row = isinstance(value, Row)  # The name of a native function can look random.
        result = replace(value, **{n: _masked(each, mask, is_row and n != "text") for n, each in fields.items()})
    return result  # type: ignore[no-any-return]
