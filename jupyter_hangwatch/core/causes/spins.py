"""Cells that keep running and get nowhere."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from .. import describe, progress, syntax
from ..evidence import Frame, Thread
from ..frames import find, is_unnamed, library_name
from ..progress import BACKGROUND, BYSTANDERS, CHURN, MEMORY, NEW_CODE, THREADS
from ..report import Cause, Confidence, Outlook
from ..scene import Scene
from ..words import basename, code

_REGEX_CALLS = {"match", "fullmatch", "search", "findall", "finditer", "sub", "subn"}
_CONSUMERS = {"sum", "list", "tuple", "set", "sorted", "max", "min", "any", "all", "next", "deque", "join", "dict"}
# Preloaded to replace a service that everything uses, so being inside one says nothing.
_PRELOADED_SERVICES = re.compile(r"malloc|lib(?:g|i)?omp|mkl|blas|libstdc|[alt]san")
_COMPILERS = {
    "numba": (r"/numba/core/dispatcher\.py$", "_compile_for_args|compile"),
    "XLA": (r"/jax/_src/compiler\.py$", "backend_compile.*"),
    "Triton": (r"/triton/compiler/", "compile"),
    "torch.compile": (r"/torch/_(?:dynamo/convert_frame|inductor/compile_fx)\.py$", "_compile|compile_fx"),
}
_COMPILER_PROGRAMS = {"cc1", "cc1plus", "cicc", "ptxas", "clang", "clang++", "rustc", "f951", "lto1"}
_COMPILE_ADVICE = {
    "numba": "Pass `cache=True` to the decorator, so that it is compiled only once.",
    "XLA": "Replace long Python loops with `jax.lax.scan`, and pass large arrays as arguments, not as constants.",
    "torch.compile": "Set `TORCH_LOGS=recompiles` to see whether it compiles more often than it must.",
}


def _worker(scene: Scene) -> Thread | None:
    """The thread that burns CPU on the cell's behalf."""
    holder = [thread for thread in scene.busy_others if thread.tid == scene.gil_holder]
    return scene.thread if scene.spinning else next(iter(holder or scene.busy_others), None)


def _loop_header(scene: Scene, frame: Frame, loop: syntax.Loop) -> str:
    return scene.quote(frame, getattr(loop, "lineno", frame.line))


def _in_loop_since(scene: Scene, loop: syntax.Loop, tid: int) -> float:
    return scene.held_since(lambda frames: any(loop is other for _, other in scene.loops(frames)), tid)


def _swallow_warning(scene: Scene) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What to add to `seen` and to `fix`."""
    if not (handler := describe.swallower(scene)):
        return (), ()
    return (f"{handler} will swallow the interrupt.",), ("Write `except Exception:`, which lets an interrupt through.",)


def python_loop(scene: Scene) -> Cause | None:
    thread = _worker(scene)
    if not thread or not scene.runs_python(thread):
        return None
    frames = scene.frames_of(thread.tid)
    loop = scene.open_loop(frames)
    names = [frame.name for frame in scene.users(frames) if not frame.function.startswith("<")]
    seen = [f"Python code keeps running in {scene.who(thread.tid)}, with no output, no I/O and no change in memory."]
    fix = ["If it should have ended by now, interrupt it and look at its variables. If it is only long, keep waiting."]
    if loop:
        seen.append(f"It stays inside {_loop_header(scene, *loop)}.")
        if isinstance(loop[1], ast.While) and isinstance(getattr(loop[1].test, "ops", [None])[0], ast.NotEq):
            fix.insert(0, "A value can step over its target: compare with `<` or `>` rather than `!=`.")
    elif len(names) > len(set(names)):
        seen.append(f"{code(max(names, key=names.count))} keeps calling itself.")
        fix.insert(0, "If it repeats its own work, decorate it with `@functools.cache`.")
    warning, advice = _swallow_warning(scene)
    return Cause(
        "python-loop",
        "A Python loop that is very long, or endless",
        "in a Python loop",
        (*seen, *warning),
        (*fix, *advice),
        despite=frozenset({NEW_CODE} if loop and isinstance(loop[1], ast.While) else ()),
        since=_in_loop_since(scene, loop[1], thread.tid) if loop else 0.0,
        culprits=(thread.tid,),
    )


def polling_loop(scene: Scene) -> Cause | None:
    samples = [s for s in scene.evidence.samples if s.at >= scene.now - progress.silent_for(scene.evidence, [NEW_CODE])]
    if scene.spinning or scene.busy_others or not scene.frames or not samples:
        return None
    loop = scene.open_loop(scene.frames)
    if scene.awaiting:
        naps = bool(loop and find(scene.frames[:1], "/asyncio/", "sleep"))
    else:
        woke = samples[-1].thread.wakeups > samples[0].thread.wakeups and scene.parked_since > samples[0].at + 1
        timed = [s.thread.wait.timed for s in samples if s.thread.wait]
        dozes = 2 * sum(timed) > len(timed) if timed else progress.is_asleep(scene, scene.thread, scene.frames)
        naps = woke and dozes and not scene.gil_held and bool(loop or not scene.wait or scene.wait.call == "sleep")
    if not naps:
        return None
    place = _loop_header(scene, *loop) if loop else f"{code(scene.frames[0].name)} ({scene.place(scene.frames[0])})"
    warning, advice = _swallow_warning(scene)
    return Cause(
        "polling-loop",
        "A loop keeps checking for something that has not happened",
        "polling",
        (f"It wakes, checks and sleeps again, inside {place}.", *warning),
        ("Check that whatever it waits for is still on its way, and give the loop a deadline.", *advice),
        despite=frozenset({NEW_CODE} if loop else ()),
        since=_in_loop_since(scene, loop[1], scene.pid) if loop and not scene.awaiting else 0.0,
    )


def native_loop(scene: Scene) -> Cause | None:
    thread = _worker(scene)
    if not thread or scene.runs_python(thread) or not scene.frames:
        return None
    frames = scene.native_frames(thread.tid)
    if frame := scene.culprit_frame(thread.tid):
        named = next((f for f in frames if f.library == frame.library and not is_unnamed(f)), None)
        inside = code(library_name(frame)) + (f", in {code(named.name)}" if named else "")
    else:
        inside = "native code"
    subject = "One call" if thread is scene.thread else f"The cell waits while {scene.who(thread.tid)}"
    seen = [f"{subject} stays on the CPU inside {inside}, with no sign of progress."]
    if scene.gil_held:
        seen.append("It holds the GIL, so no Python code runs in this kernel.")
    return Cause(
        "native-loop",
        "Compiled code runs on without returning",
        "in native code",
        tuple(seen),
        (
            "Try the same call on a tiny input. If that does not return either, check its stopping condition.",
            "An interrupt may have to wait for the call; a restart does not.",
        ),
        Confidence.LIKELY if frame else Confidence.POSSIBLE,
        culprits=(thread.tid,),
    )


def regex_backtracking(scene: Scene) -> Cause | None:
    thread = _worker(scene)
    if not thread or not scene.gil_held:
        return None
    frames = scene.frames_of(thread.tid)
    engine = find(scene.native_frames(thread.tid), "", r"_?sre_.*|.*_SRE_.*")
    in_module = find(frames[:1], r"/re(?:/__init__)?\.py$|/regex/")
    on_line = any(syntax.callee(call) in _REGEX_CALLS for call in scene.calls(frames))
    if not (engine or in_module or (on_line and scene.native and not scene.culprit_frame(thread.tid))):
        return None
    return Cause(
        "regex-backtracking",
        "A regular expression is backtracking",
        "matching a regular expression",
        (f"One match has held the CPU all this time, at {scene.quote_innermost(frames)}.",),
        (
            "Remove repeats that nest or overlap, such as `(a+)+`, `(a|aa)*` or `.*.*`.",
            "From Python 3.11, a possessive repeat or an atomic group stops the backtracking: `a++`, `(?>a+)`.",
        ),
        Confidence.CERTAIN if engine or in_module else Confidence.LIKELY,
        Outlook.NEVER,
        stalled=True,
        despite=BYSTANDERS,
        since=scene.evidence.unanswered_since or scene.now,
        culprits=(thread.tid,),
    )


def endless_iterator(scene: Scene) -> Cause | None:
    if not scene.spinning or not (frames := scene.users(scene.frames)):
        return None
    # A comprehension has a frame of its own, on the line that consumes it.
    frame = frames[0]
    source = scene.code_of(frame)
    consumers = [call for call in syntax.calls(source, frame.line) if syntax.callee(call) in _CONSUMERS]
    iterables = [loop.iter for loop in syntax.loops(source, frame.line) if not isinstance(loop, ast.While)]
    iterator = next(filter(None, (syntax.endless_iterator(node, source) for node in [*consumers, *iterables])), None)
    if not iterator:
        return None
    # `sum` or `list` cannot stop early. `next`, `any` and a loop can, when they find what they look for.
    exhausts = any(syntax.callee(call) not in ("next", "any", "all") for call in consumers if _feeds(call, source))
    return Cause(
        "endless-iterator",
        "An iterator with no end is being consumed",
        "consuming an endless iterator",
        (f"{scene.quote(frame)} draws on {code(iterator)}, which never runs out.",),
        ("Take a bounded part of it: `itertools.islice(iterator, n)`.",),
        Confidence.LIKELY if exhausts else Confidence.POSSIBLE,
        Outlook.NEVER if exhausts else Outlook.OPEN,
        stalled=exhausts,
        despite=MEMORY if exhausts else frozenset(),
        since=scene.held_since(lambda stack: any((f.file, f.line) == (frame.file, frame.line) for f in stack)),
    )


def _feeds(call: ast.Call, source: str) -> bool:
    """Whether the endless iterator goes to this call with nothing between them that could cut it short."""
    argument = call.args[0] if call.args else None
    while isinstance(argument, ast.Call) and syntax.callee(argument) in ("map", "filter", "enumerate"):
        argument = argument.args[-1] if argument.args else None
    if isinstance(argument, ast.GeneratorExp):
        argument = argument.generators[0].iter
    if isinstance(argument, ast.Call) and syntax.callee(argument) not in ("count", "cycle", "repeat"):
        return False
    return isinstance(argument, ast.Call) and bool(syntax.endless_iterator(argument, source))


def endless_dataset(scene: Scene) -> Cause | None:
    thread = _worker(scene)
    if (
        not thread
        or not scene.in_one_call
        or not scene.within("/tensorflow/python/ops/gen_dataset_ops", ".*get_next.*")
    ):
        return None
    return Cause(
        "endless-iterator",
        "A `tf.data` pipeline works but yields nothing",
        "waiting for the next element of a dataset",
        (f"One request for an element has not returned, while {scene.who(thread.tid)} stays busy.",),
        (
            "Look for a `filter` that rejects everything after a `repeat()`; filter first, and then repeat.",
            "Test the pipeline without `repeat()`: `list(dataset.take(1))`.",
        ),
        despite=frozenset({CHURN, THREADS}),
        since=scene.here_since,
        culprits=(thread.tid,),
    )


def timing_loop(scene: Scene) -> Cause | None:
    if not _worker(scene) or not scene.in_one_call:
        return None
    if not (scene.within("/tvm/runtime/module", "evaluator") or scene.within("tvm", ".*TimeEvaluator.*")):
        return None
    return Cause(
        "timing-loop",
        "TVM's timer keeps repeating a measurement",
        "in TVM's timing loop",
        ("`time_evaluator` repeats an operation until it has taken `min_repeat_ms`, and has not got there.",),
        (
            "An operation that measures zero time never does. Bound the repeats with `limit_zero_time_iterations=100`.",
            "Or pass `min_repeat_ms=0`.",
        ),
        stalled=True,
    )


def preloaded_library(scene: Scene) -> Cause | None:
    frame = scene.culprit_frame()
    if not frame or not scene.in_one_call or _PRELOADED_SERVICES.search(name := library_name(frame)):
        return None
    if frame.library not in scene.context.preloaded or (scene.wait and scene.wait.call != "futex"):
        return None  # Many a shim passes a blocking call through, and is not to blame for it.
    seen = [f"The cell's thread is inside {code(frame.library)}, which was preloaded into this kernel."]
    if any(thread.written for thread in scene.others):
        seen.append("Another thread keeps writing log lines. They are not progress of the cell.")
    variable = name.partition(".so")[0] in scene.context.environment.get("LD_PRELOAD", "")
    remove = "Start Jupyter without it: `env -u LD_PRELOAD jupyter lab`." if variable else "See `/etc/ld.so.preload`."
    return Cause(
        "preloaded-library",
        f"The preloaded library {code(name)} has taken over a call",
        f"inside {name}",
        tuple(seen),
        (remove, "If you need the tool, look for a setting that limits what it intercepts, or for another version."),
        stalled=True,
        despite=BYSTANDERS,
        since=scene.here_since,
    )


def _compiler_in(frames: Sequence[Frame]) -> str | None:
    return next((name for name, patterns in _COMPILERS.items() if find(frames, *patterns)), None)


def compiling(scene: Scene) -> Cause | None:
    busy = [child for child in scene.children if any(map(scene.is_busy, child.threads))]
    program = next((c for c in busy if basename(c.command.partition(" ")[0]) in _COMPILER_PROGRAMS), None)
    if (compiler := _compiler_in(scene.frames)) and (busy or _worker(scene)):
        seen, since = f"The cell has been inside {compiler}'s compiler all this time.", scene.held_since(_compiler_in)
    elif program and not scene.spinning:
        compiler, since = basename(program.command.partition(" ")[0]), program.started
        seen = f"The compiler {code(compiler)} (process {program.pid}) has been working on one file all this time."
    else:
        return None
    return Cause(
        "compiling",
        "Code is being compiled",
        f"compiling with {compiler}",
        (seen,),
        ("Wait: a compile is slow the first time, and then ends.", *filter(None, [_COMPILE_ADVICE.get(compiler)])),
        Confidence.CERTAIN,
        Outlook.ENDS,
        stalled=True,
        despite=BACKGROUND | {NEW_CODE, progress.OWN_WRITES},
        since=since,
        culprits=(program.pid,) if program else (),
    )
