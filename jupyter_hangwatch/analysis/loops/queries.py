"""The expressions that give a loop's position and its length."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable
from typing import NamedTuple

from jupyter_hangwatch.analysis.loops import counters, structure
from jupyter_hangwatch.analysis.source import syntax
from jupyter_hangwatch.analysis.source.syntax import Loop
from jupyter_hangwatch.model.values import Pace

_SAME_ITEMS = {"tqdm", "track", "progress_bar", "list", "tuple", "iter"}
_RESIZES = {"append", "extend", "insert", "pop", "popleft", "remove", "clear", "add", "discard"}
_RANGES = {"range", "trange", "arange"}


class PositionQuery(NamedTuple):
    """Either `done` or `remaining` is given. With `remaining`, the total is unknown."""

    done: str = ""
    total: str = ""
    unit: str = "items"
    remaining: str = ""
    kind: str = ""  # The type of what is iterated, which may change the unit.
    start: str | None = ""  # What `done` was at first, if not zero. None if that is unknown.
    pace: Pace = Pace.EVEN

    @property
    def expressions(self) -> list[str]:
        return list(filter(None, (self.done, self.total, self.remaining, self.kind, self.start)))


@functools.lru_cache(maxsize=256)
def queries_for(source: str, loop: Loop) -> tuple[PositionQuery, ...]:
    """The best comes first."""
    if isinstance(loop, ast.While):
        return tuple(query for test in structure.conjuncts(loop.test) for query in _of_test(source, loop, test))
    # The body may give the loop's variable another value, which then says nothing about the position.
    reassigned = set(structure.names(getattr(loop, "body", ()), ast.Store))
    query = _of_iteration(loop.target, loop.iter, reassigned)
    query = _without(query, _out_of_date(loop))
    tally = _tally(source, loop) if isinstance(loop, ast.For) else None
    return tuple(each for each in (query, query._replace(done=tally or "", kind="")) if each.done)


def _out_of_date(loop: ast.For | ast.AsyncFor | ast.comprehension) -> set[str]:
    """The parts of a loop's heading that it changes. Python worked them out once, before the first turn."""
    body = getattr(loop, "body", [])
    measured = (call.args[0] for call in structure.walk([loop.iter]) if isinstance(call, ast.Call) and _is_len(call))
    changed = structure.stored([loop.target, *body]) | (_resized(body) & set(map(ast.unparse, measured)))
    return changed & structure.parts(loop.iter)


def _is_len(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and syntax.callee(node) == "len" and bool(node.args)


def _resized(body: Iterable[ast.AST]) -> set[str]:
    nodes = list(structure.walk(body))
    called = (node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr in _RESIZES)
    cut = (node.value for node in nodes if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Del))
    return set(map(ast.unparse, (*called, *cut)))


def _without(query: PositionQuery, out_of_date: set[str]) -> PositionQuery:
    def kept(expression: str) -> str:
        return expression if out_of_date.isdisjoint(structure.parts(syntax.parse(expression))) else ""

    return query._replace(done=kept(query.done), total=kept(query.total), kind=kept(query.kind))


def _of_test(source: str, loop: ast.While, test: ast.expr) -> list[PositionQuery]:
    match test:
        case ast.Compare(low, [ast.Lt() | ast.LtE()], [high]) | ast.Compare(high, [ast.Gt() | ast.GtE()], [low]):
            is_included, changed = isinstance(test.ops[0], (ast.LtE, ast.GtE)), structure.stored([loop])
            only_high_moves = ast.unparse(high) in changed and changed.isdisjoint(structure.parts(low))
            if isinstance(low, ast.Constant) or only_high_moves:
                return _of_countdown(source, loop, high, low, is_included)
            return [_of_counter(source, loop, low, high, is_included)]
        case ast.Name() | ast.Attribute():
            return _of_test(source, loop, ast.Call(ast.Name("len", ast.Load()), [test], []))
        case ast.Call(ast.Name("len")):
            return [PositionQuery(remaining=ast.unparse(test), pace=counters.pace(loop, test))]
    return []


def _of_countdown(
    source: str, loop: ast.While, counter: ast.expr, bound: ast.expr, is_included: bool
) -> list[PositionQuery]:
    to_bound = f" - ({ast.unparse(bound)})" + " + 1" * (is_included and counters.counts_by_one(loop, counter))
    name, start = ast.unparse(counter), counters.start(source, loop, counter)
    left = PositionQuery(remaining=f"({name}){to_bound}", unit=_unit(loop, counter), pace=counters.pace(loop, counter))
    if not start or "len(" in start:  # What it measured may be what the loop empties.
        return [left]
    return [left._replace(done=f"({start}) - ({name})", total=f"({start}){to_bound}", remaining=""), left]


def _of_counter(source: str, loop: ast.While, counter: ast.expr, bound: ast.expr, is_included: bool) -> PositionQuery:
    start = "0" if _is_len(counter) else counters.start(source, loop, counter)
    total = (
        f"({ast.unparse(bound)}) + 1" if is_included and counters.counts_by_one(loop, counter) else ast.unparse(bound)
    )
    pace = counters.pace(loop, counter)
    return PositionQuery(
        ast.unparse(counter), total, _unit(loop, counter), start="" if start == "0" else start, pace=pace
    )


def _unit(loop: ast.While, counter: ast.expr) -> str:
    return "items" if _is_len(counter) else "steps" if counters.counts_by_one(loop, counter) else ""


def _of_iteration(target: ast.expr, iterable: ast.expr, reassigned: set[str]) -> PositionQuery:
    parts = target.elts if isinstance(target, (ast.Tuple, ast.List)) else []
    first = parts[0] if parts else target
    item = first.id if isinstance(first, ast.Name) and first.id not in reassigned else "None"
    if not isinstance(iterable, ast.Call):
        text, sized = ast.unparse(iterable), _of_same_length(iterable)
        query = PositionQuery(
            f"_position({text}, {item}{', 0' * bool(parts)})", f"_total({sized})", kind=f"_type({sized})"
        )
        is_grouped = f"_type({text}) in ('DataFrameGroupBy', 'SeriesGroupBy')"
        if len(parts) != 2:
            return query
        done, total = (f"_groups()[{i}] if {is_grouped} else {each}" for i, each in enumerate(query[:2]))
        return query._replace(done=done, total=total)
    name, arguments = syntax.callee(iterable), iterable.args
    owner = ast.unparse(iterable.func.value) if isinstance(iterable.func, ast.Attribute) else ""
    if name in _RANGES:
        numbers = f"range({', '.join(map(ast.unparse, arguments))})"
        return PositionQuery(f"_position({numbers}, {item})", f"_total({numbers})", "steps")
    if name == "groupby":
        return PositionQuery("_groups()[0]", "_groups()[1]", "groups")
    if not arguments:
        return _of_method(owner, name, item, bool(parts))
    inner = _of_iteration(target, arguments[0], reassigned)
    if name in _SAME_ITEMS:
        return inner
    if name == "enumerate" and len(parts) == 2:
        start = next(iter([*arguments[1:], *(keyword.value for keyword in iterable.keywords)]), ast.Constant(0))
        inner = _of_iteration(parts[1], arguments[0], reassigned)
        # A file's length is in bytes, so its position must be too.
        counted = f"{inner.done} if {inner.kind} == 'TextIOWrapper' else " if inner.kind else ""
        return inner._replace(done=f"{counted}{item} - ({ast.unparse(start)})")
    if name == "zip" and len(parts) == len(arguments):
        each = [_of_iteration(part, argument, reassigned) for part, argument in zip(parts, arguments, strict=True)]
        totals = [query.total for query in each]
        return each[0]._replace(total=f"min({', '.join(totals)}, {totals[0]})" if all(totals) else "")
    if name == "reversed" and inner.done and inner.total:
        return inner._replace(done=f"({inner.total}) - 1 - ({inner.done})")
    return PositionQuery(total=inner.total if name == "sorted" else "")


def _of_same_length(iterable: ast.expr) -> str:
    """A column of a DataFrame is made when it is asked for, so it cannot be read. It is as long as the index."""
    match iterable:
        case ast.Subscript(owner, ast.Constant(str()) | ast.Name() as key):
            table, name = ast.unparse(owner), ast.unparse(key)
            is_column = f"_type({table}) == 'DataFrame' and _type({name}) == 'str'"
            return f"{table}.index if {is_column} and _type({table}.columns) == 'Index' else {ast.unparse(iterable)}"
    return ast.unparse(iterable)


def _of_method(owner: str, name: str, item: str, is_unpacked: bool) -> PositionQuery:
    total = f"_total({owner})"
    if name == "keys" or (name == "items" and is_unpacked):
        return PositionQuery(f"_position({owner}, {item})", total)
    if name == "values" and not is_unpacked:
        return PositionQuery(f"_position_of_value({owner}, {item})", total)
    if name in ("iterrows", "itertuples"):
        return PositionQuery(f"_position({owner}.index, {item if is_unpacked else f'{item}[0]'})", total, "rows")
    return PositionQuery()


def _tallied(statement: ast.stmt) -> set[str]:
    return structure.stored([statement]) | _resized([statement])


def _tally(source: str, loop: ast.For) -> str | None:
    """A list or a counter that starts empty before the loop, and gains one on every turn."""
    if any(isinstance(node, ast.Continue) for node in structure.walk(loop.body, into_loops=False)):
        return None
    before = {ast.unparse(statement) for statement in counters.statements_before(source, loop)[-4:]}
    for statement in loop.body:
        others = [each for each in loop.body if each is not statement]
        if not (structure.stored(others) | _resized(others)).isdisjoint(_tallied(statement)):
            continue
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"))) if f"{name} = []" in before:
                return f"len({name})"
            case ast.AugAssign(ast.Name(name), ast.Add(), ast.Constant(1)) if f"{name} = 0" in before:
                return name
    return None
