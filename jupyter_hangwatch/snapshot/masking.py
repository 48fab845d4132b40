"""Takes tokens, passwords and the home directory out of text. Lines keep their numbers, and Python stays valid."""

from __future__ import annotations

import functools
import keyword
import re
from collections.abc import Iterable

from jupyter_hangwatch.model.selection import SECRET_NAME

MASK = "REDACTED"

_NAME = rf"{SECRET_NAME.pattern}[\w-]{{0,30}}"
_STRING = r"""(?P<prefix>[bBrRuUfF]{0,2})(?P<quote>\"{3}|'{3}|\\?["'])(?P<value>(?s:.{1,4096}?))(?<!\\)(?P=quote)"""
_BARE = r"""(?P<value>[^\s"'\\&;,(){}\[\]<>]{1,4096})"""

# A name, then a string: in assignments, arguments, dictionaries, `os.environ[...]` and `setdefault(...)`.
_QUOTED = [
    re.compile(rf"""{_NAME}(?:\\?["']\]?)?(?: ?: ?str)? {{0,8}}[:=]=? {{0,8}}{_STRING}"""),
    re.compile(rf"""(?:setdefault|getenv|putenv|environ\.get)\(["']\w{{0,60}}?{_NAME}["'], ?{_STRING}"""),
    re.compile(rf"""-{_NAME}(?:["'], ?| +){_STRING}"""),
    re.compile(rf"""(?i:auth|login|credentials)\w{{0,20}} ?=? ?\((?:["'][^"'\n]{{0,200}}["'], ?)?{_STRING}"""),
]
_UNQUOTED = [
    re.compile(r"(?<=://)[^\s/:@\"']{0,200}:(?P<value>[^\s/\"']{1,500})@"),
    re.compile(r"(?<=://)(?P<value>[\w.%-]{16,500})@"),
    re.compile(r"(?i:bearer|basic|authorization: ?token) +(?P<value>(?=[a-z]*[0-9A-Z_.=-])[\w.~+/=-]{8,4096})"),
    re.compile(rf"[?&](?:key|code)={_BARE}"),
    re.compile(rf"(?<!\w)--?[\w.-]{{0,40}}?{_NAME} +(?!-){_BARE}"),
    re.compile(rf"%(?:set_)?env +\w{{0,60}}?{_NAME} +{_BARE}"),
    re.compile(rf"(?<!\S)(?:-u|--user) +[\w.@-]{{1,80}}:{_BARE}"),
    re.compile(rf"(?:mysql\w{{0,8}}|sshpass|docker login)(?: [^\n]{{0,200}}?)? -p ?{_BARE}"),
    re.compile(rf"-{_NAME}: ?{_BARE}"),
]
_ASSIGNED = re.compile(rf"{_NAME}=(?!=){_BARE}")
_LOGGED = re.compile(rf"{_NAME} ?[:=] {_BARE}")
_KNOWN = re.compile(
    r"(?<![\w-])(?P<value>(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|xox[abprs]-|pypi-"
    r"|AIza)[\w-]{16,}"
    r"|A[KS]IA[0-9A-Z]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)
_LONG_WORD = re.compile(r"(?<![A-Za-z0-9_])(?P<value>[A-Za-z0-9]{32,})")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY-----(?P<value>[^-\"']{1,8192})")


def _masked(match: re.Match[str]) -> str:
    start, end = match.span("value")
    lines = "\n" * match["value"].count("\n")
    return match.string[match.start() : start] + MASK + lines + match.string[end : match.end()]


def _string(match: re.Match[str]) -> str:
    value = match["value"]
    is_pattern = "r" in match["prefix"].lower() and "(" in value
    is_unclosed = len(match["quote"]) < 3 and ("\n" in value or value.startswith(match["quote"]))
    return match[0] if is_pattern or is_unclosed else _masked(match)


def _argument(match: re.Match[str]) -> str:
    """In Python, `token=load()` and `auth=None` hide nothing."""
    value, following = match["value"], match.string[match.end() : match.end() + 1]
    is_prefix = following in ('"', "'") and re.fullmatch("[bBrRuUfF]{1,2}", value)
    return match[0] if keyword.iskeyword(value) or following in ("(", "[") or is_prefix else _masked(match)


def _random(match: re.Match[str]) -> str:
    digits = sum(map(str.isdigit, match["value"]))
    return _masked(match) if 3 <= digits < len(match["value"]) - 2 else match[0]


@functools.lru_cache(maxsize=256)  # A cell's text appears three times in each snapshot.
def _without_secrets(text: str) -> str:
    text = _PRIVATE_KEY.sub(_masked, text)
    for pattern in _QUOTED:
        text = pattern.sub(_string, text)
    for pattern in (*_UNQUOTED, _KNOWN):
        text = pattern.sub(_masked, text)
    return _LONG_WORD.sub(_random, _ASSIGNED.sub(_argument, text))


class Masker:
    def __init__(self, home: str = "", secrets: Iterable[str] = ()) -> None:
        """`secrets` are masked wherever they stand."""
        self._secrets = sorted((each for each in secrets if len(each) >= 8 and "\n" not in each), key=len, reverse=True)
        self.path, self.text = functools.cache(self._path), functools.cache(self._text)
        home = home.rstrip("/")
        self._home = re.compile(rf"(?<![\w.~-]){re.escape(home)}(?![\w-]|\.\w)") if home else None

    def _path(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return self._home.sub("~", text) if self._home else text

    def source(self, text: str) -> str:
        return _without_secrets(self.path(text))

    def _text(self, text: str) -> str:
        """Output, a command line, or anything else that is not Python."""
        return _LOGGED.sub(_argument, self.source(text))
