"""A rescue brings back the user's work, or says what it could not."""

import gzip
import os
import textwrap

import pytest
from support.rig import CUDA_HANG, ROOT, load


def saved(kernel):
    kernel.wait_for_watcher()
    return kernel.sandbox.command("rescue", kernel.pid)


def restarted(kernel):
    kernel.restart()
    kernel.run(load())


def restored(kernel, before=""):
    restarted(kernel)
    return kernel.run(f"{before}\n%hangwatch restore").text()


@pytest.fixture(params=["linux", "portable"])
def either_kernel(request, sandbox, start_kernel):
    sandbox.env["HANGWATCH_PLATFORM"] = request.param
    kernel = start_kernel()
    kernel.run(load())
    return kernel


MACHINERY = """
import concurrent.futures, ipywidgets as w, threading, tqdm
class Loader(threading.Thread):
    def __init__(self, count):
        super().__init__()
        self.count = count
    def run(self):
        self.rows = list(range(self.count))
loader, tagged, idle = Loader(100_000), threading.Thread(target=int), threading.Thread(target=int)
for thread in (loader, tagged, idle):
    thread.start(); thread.join()
del thread
tagged.result = {"score": 1}
unstarted = threading.Thread(target=print, args=([1, 2],))
labels = w.Textarea("cat\\ndog")
form = w.VBox([w.Dropdown(options=["a", "b"], value="b"), w.IntSlider(500, max=1000), labels])
nested = {"workers": [loader], "tick": w.Checkbox(True)}
rows = [1, 2]
bar, only_holder = tqdm.tqdm(rows, disable=True), tqdm.tqdm([3, 4], disable=True)
class Slotted(threading.Thread):
    __slots__ = ("rows",)
slotted, controls = Slotted(), w.interactive(lambda x: x, x=3)
slotted.rows = [5]
unanswered = w.RadioButtons(options=['yes', 'no'], value=None)
button, pool = w.Button(description="Go"), concurrent.futures.ThreadPoolExecutor()
"""


def test_only_what_holds_no_data_is_a_leftover(kernel):
    kernel.run(MACHINERY)
    assert "Not saved" not in saved(kernel)
    said = restored(kernel)
    assert "Left behind, as nobody needs them: idle, bar, button and pool." in said and "Not " not in said
    assert "a thread comes back unstarted" in said and "a widget comes back without its callbacks" in said
    kernel.run(
        "assert type(loader) is Loader and loader.rows == list(range(100_000)) and nested['workers'][0] is loader\n"
        "assert slotted.rows == [5] and controls.children[0].value == 3 and unanswered.value is None\n"
        "assert tagged.result == {'score': 1} and only_holder.iterable == [3, 4] and nested['tick'].value\n"
        "assert [child.value for child in form.children] == ['b', 500, 'cat\\ndog'] and form.children[2] is labels"
    )
    assert kernel.run("unstarted.run()").text() == "[1, 2]\n"


LAZY = """
import os
class Lazy:
    '''As an image is: it reads its file only when it is pickled, and takes a short file for a blank rest.'''
    def __init__(self, file): self.file = file
    def __reduce__(self): return bytes, (self.file.read(50_000).ljust(50_000, b'0'),)
data = os.urandom(60_000)
for name in ('kept', 'deleted', 'updated'):
    with open(name, 'wb') as file: file.write(data)
lazy = [Lazy(open('kept', 'rb')), Lazy(open('deleted', 'rb', 0)), Lazy(open('updated', 'r+b'))]
os.remove('deleted')
for each in lazy: each.file.read(10)
del each
lazy[2].file.write(b'ab')
piped = Lazy(open(os.pipe()[0], 'rb'))
"""


def test_files_stay_readable_in_the_copy_at_a_position_of_its_own(kernel, sandbox):
    kernel.run(LAZY)
    said = saved(kernel)
    assert "Not saved: piped (OSError" in said and said.count("Not saved") == 1
    assert (sandbox.folder / "updated").read_bytes() == (sandbox.folder / "kept").read_bytes()
    kernel.run("assert lazy[0].file.read() == lazy[1].file.read() == data[10:]")
    restored(kernel)
    kernel.run("assert lazy == [data[10:50_010], data[10:50_010], data[12:50_012]]")


UPDATED = """
import numpy as np, os, threading, time
class Makes:
    def __reduce__(self): return np.array, (np.random.rand(1000),)
still, made, moving = np.ones(1_000_000), [Makes() for _ in range(50)], {'weights': np.zeros(2_000_000)}
class Slow:
    '''Holds the save until the thread has taken a step, however busy the machine is.'''
    def __reduce__(self):
        before = os.path.getsize('steps')
        while os.path.getsize('steps') < before + 2: time.sleep(0.01)
        return int, ()
moving['slow'] = Slow()
steps = os.open('steps', os.O_WRONLY | os.O_CREAT)
def update():
    while True:
        moving['weights'] += 1
        os.write(steps, b'.')
threading.Thread(target=update, daemon=True).start()
"""


def test_an_array_that_a_thread_is_updating_is_named(either_kernel):
    either_kernel.run(UPDATED)
    said = saved(either_kernel)
    assert "In doubt: moving (an array in it was being changed" in said and said.count("In doubt") == 1
    assert "In doubt: moving (" in restored(either_kernel)


def test_the_button_asks_before_a_restart_that_leaves_a_doubt(kernel):
    kernel.run(UPDATED)
    cell = kernel.start(CUDA_HANG.replace("PyDLL", "CDLL"))
    cell.click("Save variables and restart")
    cell.report(lambda report: "In doubt: `moving`" in report["text"])
    assert cell.button("Restart now") and kernel.manager.is_alive()


MODULE = """
import contextlib, logging, os, pathlib, shutil, subprocess, tempfile
log = open("run.log", "w")
logging.FileHandler("other.log").emit(logging.makeLogRecord({"msg": "imported"}))
shutil.rmtree("out", ignore_errors=True)
os.makedirs("out/deep", exist_ok=True)
pathlib.Path("out/deep/settings").write_text("fresh")
assert pathlib.Path("out/deep/settings").read_text() == "fresh"
with contextlib.suppress(OSError):
    subprocess.run("echo imported > shell.log", shell=True)
class Thing:
    def __init__(self): self.weights = "weights"
    def __getstate__(self):
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "w").write_text(self.weights)
            return pathlib.Path(folder, "w").read_text()
    def __setstate__(self, state):
        self.weights = state
        with contextlib.suppress(OSError):
            os.replace("other.log", "run.log")
"""
WRITERS = """
import contextlib, os, mine
from os import remove
class Checkpoints:
    def __reduce__(self):
        for change in (lambda: open('run.log', 'w').close(), lambda: remove('other.log'), lambda: os.utime('out')):
            with contextlib.suppress(OSError): change()
        return int, ()
thing, checkpoints = mine.Thing(), Checkpoints()
for name in ('run.log', 'other.log', 'shell.log', 'out/result', 'out/deep/settings'):
    with open(name, 'w') as file: file.write('hours of work')
"""


def users_files(sandbox):
    ours = {"data", "runtime", "ipython", "config", "kernel.log"}
    paths = (path for path in sandbox.folder.rglob("*") if path.relative_to(sandbox.folder).parts[0] not in ours)
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


def test_saving_changes_no_file_of_the_users(either_kernel, sandbox):
    (sandbox.folder / "mine.py").write_text(MODULE)
    either_kernel.run(WRITERS)
    before = users_files(sandbox)
    said = saved(either_kernel)
    assert users_files(sandbox) == before and "Not saved" not in said
    restored(either_kernel)
    either_kernel.run("assert thing.weights == 'weights' and remove is os.remove")


def test_native_code_and_mapped_memory_change_no_file_either(kernel, sandbox):
    kernel.run(
        "import numpy as np, sqlite3\nmapped = np.memmap('mapped', 'u1', 'w+', shape=10)\n"
        "class Maps:\n    def __reduce__(self):\n        mapped[0] = 1\n        return int, ()\n"
        "class Stores:\n    def __reduce__(self):\n"
        "        sqlite3.connect('db', isolation_level=None).execute('create table t (x)')\n        return int, ()\n"
        "class Spills:\n    def __reduce__(self):\n"
        "        open('spill', 'w').write('1')\n        return str, ('spill',)\n"
        "maps, stores, spills = Maps(), Stores(), Spills()"
    )
    before = users_files(sandbox)
    said = saved(kernel)
    assert users_files(sandbox) == before
    assert "Not saved: maps (" in said and "Not saved: stores (" in said
    assert "In doubt: spills (it tried to write spill" in said


SET_UP = """
import dataclasses, logging
@dataclasses.dataclass
class Model:
    weights: list
log = logging.getLogger('mine')
def metric(): pass
import library
table = library.Table()
model = Model([0])
"""
TRAINING = """
@dataclasses.dataclass
class Optimiser(Model):
    pass
opt = Optimiser(model.weights)
schedule, results = {'opt': opt}, {'log': log, 'metric': metric, 'best': Model([9]), 'table': library.Table()}
model.weights[0] = 1
"""


def test_a_restore_never_splits_what_was_shared(kernel, sandbox):
    (sandbox.folder / "library.py").write_text(
        "UNSET = object()\nclass Table:\n    defaults = []\n"
        "    def __init__(self): self.name, self.options = UNSET, self.defaults"
    )
    kernel.run(SET_UP + TRAINING)
    saved(kernel)
    said = restored(kernel, SET_UP)
    assert "Not restored: opt and schedule (tied to the saved model" in said
    kernel.run("assert 'opt' not in globals() and model.weights == [0] and results['best'] == Model([9])")
    kernel.run("del model\n%hangwatch restore\nassert opt.weights is model.weights == [1] and schedule['opt'] is opt")
    assert "Not restored: model (tied to the saved opt" in kernel.run("del model\n%hangwatch restore").text()


def test_what_an_older_format_shares_is_not_split_either(kernel, sandbox):
    (sandbox.folder / "old").write_bytes(gzip.decompress((ROOT / "tests/recorded/format-2.rescue.gz").read_bytes()))
    (sandbox.folder / "old").chmod(0o600)
    assert "Not restored: rows (tied to the saved table" in kernel.run("table = {}\n%hangwatch restore old").text()


SHARING = """
import numpy as np
early = {'n': -1}
rows = [{'n': n, 'tags': [n]} for n in range(600_000)]
rows[3] = early
best, tags, rows_again = rows[599_999], rows[300_000]['tags'], {'rows': rows}
by_name = {str(n): [n] for n in range(150_000)}
for n in range(0, 150_000, 7): del by_name[str(n)]
by_name['me'] = by_name
def counter():
    count = 0
    def add():
        nonlocal count
        count += 1
    return add, lambda: count
add, get = counter()
handlers = {add: 'add'}
flat = np.zeros(10); layers = {'flat': flat, 'first': flat[:5]}; del flat
series = np.zeros(10); past, future = series[:6], series[4:]; del series
"""
STILL_SHARED = """
assert rows[3] is early and best is rows[-1] and tags is rows[300_000]['tags'] and rows_again['rows'] is rows
assert all(row == {'n': n, 'tags': [n]} for n, row in enumerate(rows) if n != 3) and len(rows) == 600_000
assert by_name.pop('me') is by_name and list(by_name.items()) == [(str(n), [n]) for n in range(150_000) if n % 7]
add(); layers['flat'][0] = past[5] = 1
assert get() == 1 and handlers[add] == 'add' and layers['first'][0] == future[1] == 1
"""


def test_sharing_survives_in_large_variables_closures_and_views(kernel):
    kernel.run(SHARING)
    assert "Not saved" not in saved(kernel)
    assert "Not " not in restored(kernel)
    kernel.run(STILL_SHARED)


NESTED = """
import threading
started = threading.Barrier(3)
def work(part):
    started.wait()
    threading.Event().wait()
for part in range(2): threading.Thread(target=work, args=[part], daemon=True).start()
started.wait()
del started
rescued_locals = {'train': {'model': 'of the run before'}}
class Inner:
    def fit(self, depth):
        if depth: self.fit(depth - 1)
HANG
class Outer:
    def fit(self):
        folds = [1]
        Inner().fit(1)
def train():
    model = 'trained'
    Outer().fit()
train()
"""


def test_the_locals_of_every_call_and_thread_are_kept(either_kernel, sandbox):
    hang = CUDA_HANG if sandbox.env["HANGWATCH_PLATFORM"] == "linux" else "threading.Event().wait()"
    either_kernel.start(NESTED.replace("HANG", textwrap.indent(hang, " " * 8))).report()
    assert "Not saved" not in saved(either_kernel)
    assert "rescued_locals['Inner.fit'] has " in restored(either_kernel)
    either_kernel.run(
        "found = rescued_locals\nassert found['train']['model'] == 'trained' and found['fit']['folds'] == [1]\n"
        "assert (found['Inner.fit']['depth'], found['Inner.fit#2']['depth']) == (1, 0)\n"
        "assert {found['work']['part'], found['work#2']['part']} == {0, 1}\n"
        "assert found['train (earlier)']['model'] == 'of the run before'"
    )


def test_the_locals_of_waiting_tasks_are_kept(kernel):
    cell = kernel.start(
        "import asyncio\nasync def fetch(page):\n    asyncio.get_running_loop().call_soon(print, page)\n"
        "    await asyncio.sleep(1000)\n"
        "async def crawl(site):\n    await asyncio.gather(fetch(1), fetch(2))\nawait crawl('a')"
    )
    cell.until(lambda: "2" in cell.text())
    saved(kernel)
    restored(kernel)
    kernel.run(
        "assert list(rescued_locals) == ['crawl', 'fetch', 'fetch#2'] and rescued_locals['crawl']['site'] == 'a'\n"
        "assert rescued_locals['fetch']['page'] + rescued_locals['fetch#2']['page'] == 3"
    )


def test_a_threads_local_that_crashes_the_save_does_not_cost_the_cells(kernel):
    kernel.start(
        "import ctypes, threading\nclass Crashes:\n    def __reduce__(self): ctypes.string_at(8)\n"
        "def work(fatal): threading.Event().wait()\ndata = [1]\n"
        "def train(model):\n    threading.Thread(target=work, args=[Crashes()]).start()\n"
        "    threading.Event().wait()\ntrain(data)"
    ).report()
    assert "Not saved: the locals of other threads and tasks (saving it crashed)" in saved(kernel)
    assert "It holds the saved data" in restored(kernel, "data = []")
    kernel.run("assert rescued_locals['train']['model'] == [1]")


MAPPED = """
import numpy as np, os
table = np.memmap('table', 'f8', 'w+', shape=(100, 4)); table[:] = 1
column, plain = table[:, 1], np.asarray(table)[50:]
np.save('stored.npy', np.arange(6).reshape(2, 3).T)
held = {'stored': np.load('stored.npy', mmap_mode='r'), 'private': np.load('stored.npy', mmap_mode='c')}
held['private'][0, 0] = 7
gone, deleted = (np.memmap(name, 'u1', 'w+', shape=3) for name in ('gone', 'deleted'))
gone[:] = deleted[:] = 5
os.remove('deleted')
"""
STILL_MAPPED = """
assert type(column) is np.memmap and table.sum() == 400 and column.filename == os.path.abspath('table')
table[0, 0], column[1], plain[0, 0] = 2, 3, 4
column.flush()
assert np.fromfile('table')[[0, 5, 200]].tolist() == [2, 3, 4]
assert held['stored'].tolist() == [[0, 3], [1, 4], [2, 5]] and held['stored'].mode == 'r' and held['private'][0, 0] == 7
assert gone.tolist() == deleted.tolist() == [5] * 3 and not os.path.exists('gone')
"""


def test_a_memmap_comes_back_mapped_to_its_file(kernel, sandbox):
    kernel.run(MAPPED)
    assert "Not saved" not in saved(kernel)
    (sandbox.folder / "gone").unlink()
    said = restored(kernel)
    assert "gone has gone" in said and "Note: held and deleted (a memmap comes back as an array in memory" in said
    kernel.run(STILL_MAPPED)


@pytest.mark.usefixtures("torch")
def test_gradients_come_back_and_tensors_share_with_arrays(kernel):
    kernel.run(
        "import numpy as np, torch\nmodel, leaf = torch.nn.Linear(3, 1), torch.ones(3, requires_grad=True)\n"
        "model(leaf).sum().backward()\nbias_gradient, weights = model.bias.grad, model.weight.tolist()\n"
        "array = np.zeros(4)\nborrower, lender = torch.from_numpy(array[1:]), torch.zeros(4)\nlent = lender.numpy()"
    )
    assert "Not saved" not in saved(kernel)
    assert "Not " not in restored(kernel)
    kernel.run(
        "assert model.weight.grad.tolist() == [[1, 1, 1]] and [leaf.grad.tolist()] == weights\n"
        "array[1] = lent[0] = 5\nassert model.bias.grad is bias_gradient and borrower[0] == lender[0] == 5"
    )


@pytest.mark.usefixtures("torch")
def test_a_tensor_that_changes_after_it_has_left_the_gpu_is_named(kernel):
    """Only the device is pretended. The step of training comes as the stream is left."""
    kernel.run(
        "import contextlib, torch\nweights, still = torch.zeros(100), torch.zeros(100)\n"
        "def pretend():\n"
        "    from jupyter_hangwatch.recovery.rescue import gpu_copies\n"
        "    gpu_copies.is_on_gpu, torch.cuda.is_initialized = lambda storage: True, lambda: True\n"
        "    torch.cuda.Stream, torch.cuda.stream = str, contextlib.contextmanager(step)\n"
        "def step(stream):\n    yield\n    weights.add_(1)\npretend()"
    )
    said = saved(kernel)
    assert "In doubt: weights (an array in it was being changed" in said and "still" not in said


# The watcher is told of a limit on what the kernel and its copies hold. The real one would take a control group.
LIMIT = """
import os, sys
if "jupyter_hangwatch.watcher.loop" in sys.orig_argv:
    import contextlib, psutil
    from jupyter_hangwatch.platforms import processes

    def memory_left(pid):
        used = 0
        for process in (psutil.Process(pid), *psutil.Process(pid).children(True), *psutil.Process().children()):
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                used += int(open(f"/proc/{process.pid}/smaps_rollup").read().split("Pss_Anon:")[1].split()[0]) << 10
        with open(os.environ["ROOM"]) as file:
            room = file.read()
        return limits.setdefault(room, used + int(room)) - used, True

    limits, real = {}, processes.memory_left
    processes.memory_left = lambda pid: memory_left(pid) if os.path.exists(os.environ["ROOM"]) else real(pid)
"""
HUNGRY = """
import time
def take_memory():
    taken = []
    for _ in range(1000):
        taken.append(b'x' * 1_000_000 + bytes(1))
        time.sleep(0.003)
    return 0
class HungryToSave:
    def __reduce__(self): return int, (take_memory(),)
class HungryToLoad:
    def __reduce__(self): return take_memory, ()
rows = [{'n': n, 'score': n / 2, 'name': str(n)} for n in range(1_000_000)]
to_save, to_load, last = HungryToSave(), HungryToLoad(), 1
"""


def test_a_save_stops_before_the_memory_runs_out(sandbox, start_kernel):
    (sandbox.folder / "site").mkdir()
    (sandbox.folder / "site/sitecustomize.py").write_text(LIMIT)
    paths = [str(sandbox.folder / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    sandbox.env |= {"PYTHONPATH": os.pathsep.join(paths), "ROOM": str(sandbox.folder / "room")}
    kernel = start_kernel()
    kernel.run(load(patience=60))
    kernel.run(HUNGRY)
    kernel.wait_for_watcher()
    (sandbox.folder / "room").write_text(str(30 << 20))
    assert "saving was stopped, because it needs more memory" in sandbox.command("rescue", kernel.pid, status=1)
    (sandbox.folder / "room").write_text(str(200 << 20))  # The rows take more than that in the kernel.
    said = saved(kernel)
    assert "Not saved: to_save (saving it was stopped, because it needs more memory" in said
    assert "In doubt: to_load (there is too little memory to test that it loads" in said
    assert "rows" not in said and "last" not in said
    kernel.run("del rows, last\n%hangwatch restore\nassert rows[-1]['n'] == 999_999 and last == 1")
