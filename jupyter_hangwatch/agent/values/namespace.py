"""Searches the notebook's globals for what may explain a wait."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterable
from typing import Any

from jupyter_hangwatch.agent.values.descriptions import error_text
from jupyter_hangwatch.agent.values.objects import attribute, length
from jupyter_hangwatch.live import objects as live
from jupyter_hangwatch.live.objects import Kind, Live, is_a, is_known
from jupyter_hangwatch.live.paths import Path, UnreadableError, has_type, lacks_type, same

_MOST_GLOBALS, _MOST_IN_A_LIST, _MOST_ERRORS = 2000, 200, 20
_PSYCOPG2_BEGUN, _LIBPQ_IN_TRANSACTION, _MYSQL_IN_TRANSACTION = 2, 2, 1
_DATABASES = ("sqlalchemy", "psycopg2", "psycopg", "pymysql", "sqlite3")


def public_items(namespace: dict[str, Any]) -> Path:
    """The newest names and their values, as pairs."""
    items = Path.over([namespace]).call(dict.items).call(reversed).flat().slice(0, _MOST_GLOBALS)
    named = items.where(lambda p: has_type(str)(p.item(0)))
    return named.where(lambda p: p.item(0).call(str.startswith, "_").call(operator.not_))


def open_transactions(namespace: dict[str, Any], in_use: Iterable[int]) -> list[str]:
    """The names of database connections that are inside a transaction, except those with an identity in `in_use`."""
    items, found = public_items(namespace), []
    kinds = list(filter(_is_of_a_database, (each.kind for each in live.by_kind(items.item(1)))))
    in_use = set(in_use) if kinds else ()
    for kind in kinds:
        for name in reversed(_names_of(kind, items)):
            with contextlib.suppress(Exception):
                value = live.find(Path.over([namespace]).call(dict.get, name))
                if live.identity(value) not in in_use and _is_in_transaction(value):
                    found.append(name)
    return found


def _names_of(kind: Kind, items: Path) -> list[str]:
    return items.where(lambda p: kind.matches(p.item(1))).item(0).read()


def _is_of_a_database(kind: Kind) -> bool:
    return any(package in _DATABASES for package, _ in kind.lineage)


def _is_in_transaction(value: Live) -> bool:
    if is_a(value, "sqlalchemy", "Connection"):
        return attribute(value, "_transaction") is not None
    if is_a(value, "sqlalchemy", "Session"):
        return length(attribute(value, "_transaction", "_connections")) > 0
    if is_known(value, "psycopg2", "connection"):
        status = value.path.call(operator.methodcaller("get_transaction_status")).one()
        return bool(attribute(value, "status") == _PSYCOPG2_BEGUN and status == _LIBPQ_IN_TRANSACTION)
    if is_known(value, "psycopg", "Connection"):  # Only its build in C can be read.
        status = live.attribute(value, "pgconn", "transaction_status", is_native=True)
        return bool(status == _LIBPQ_IN_TRANSACTION)
    if is_known(value, "pymysql", "Connection"):
        return bool(attribute(value, "server_status") & _MYSQL_IN_TRANSACTION)
    return is_known(value, "sqlite3", "Connection") and live.attribute(value, "in_transaction", is_native=True) is True


def failed_tasks(namespaces: Iterable[Path]) -> list[str]:
    """The errors of futures and tasks, which keep an error to themselves until someone asks for their result.

    Each path leads to the values of some variables.
    """
    texts: dict[str, None] = {}
    for values in namespaces:
        for each in live.by_kind(_with_items(values)):
            if is_known(each, "_asyncio", "Task") or is_known(each, "concurrent", "Future"):
                with contextlib.suppress(UnreadableError):
                    errors = live.find_all(live.stored(each, "_exception", is_native=True).without(None), _MOST_ERRORS)
                    texts |= dict.fromkeys(map(error_text, errors))
    return list(filter(None, texts))[:3]


def _with_items(values: Path) -> Path:
    """Each value, or the items of a short list or set."""
    groups = values.replace(lacks_type(list, set), lambda p: p.tuples(same))
    return groups.where(lambda p: p.call(len).call(operator.le, _MOST_IN_A_LIST)).flat()
