"""A restore changes no file, and is exact about what came back."""

import argparse
import dataclasses
import dbm.dumb
import gc
import io
import shelve
import sys
import tempfile
import types

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from support.rig import load

from jupyter_hangwatch.recovery.rescue import loading, pickling, rescue_format


def save(**values):
    file = io.BytesIO()
    writer = pickling.VariableWriter(file, {}, values.values())
    variables = {name: writer.write(name, value) for name, value in values.items()}
    return file, rescue_format.Manifest(0, sys.implementation.cache_tag, variables, {})


def read(file, manifest):
    """The values, and all that is said of them."""
    reader = loading.VariableReader(file, manifest, {})
    values, said = {}, {}
    for name, variable in manifest.variables.items():
        values[name], places = reader.read(name)
        said |= places | ({name: " ".join(variable.remarks)} if variable.remarks else {})
    return types.SimpleNamespace(**values), said


def test_an_open_shelf_cannot_write_its_old_index(tmp_path):
    path = str(tmp_path / "cache")
    with shelve.Shelf(dbm.dumb.open(path)) as cache:
        cache["old"] = 1
        rescue = save(cache=cache)
    with shelve.open(path) as cache:
        cache["new"] = 2
    back, said = read(*rescue)
    back.cache.close()
    with shelve.open(path) as cache:
        assert dict(cache) == {"old": 1, "new": 2} and "open database" in said["cache.dict"]


def test_temporary_files_outlive_their_restored_objects(tmp_path):
    folder = tempfile.TemporaryDirectory(dir=tmp_path)
    with tempfile.NamedTemporaryFile(dir=tmp_path) as file, folder:
        read(*save(file=file, folder=folder))
        gc.collect()
        assert len(list(tmp_path.iterdir())) == 2


OWNERS = """
import gc, ipywidgets, logging, os, tempfile, weakref
class Owner:
    def __init__(self, path):
        self.path = path
        open(path, 'w').close()
    def __del__(self): os.remove(self.path)
class Raises:
    def __reduce__(self): return int, ('no number',)
whole, half_built, existing = Owner('u1'), [Owner('u2'), Raises()], [Owner('u3'), []]
rescued_locals = {'train': {'part': existing[1]}}
folder = tempfile.TemporaryDirectory(dir='.', prefix='u4')
slider, log, __version__ = ipywidgets.IntSlider(5), logging.getLogger('mine'), '3'
"""


def test_a_restore_runs_no_finaliser(kernel, sandbox):
    kernel.run(OWNERS)
    kernel.wait_for_watcher()
    sandbox.command("rescue", kernel.pid)
    kernel.restart()
    kernel.run(load())
    said = kernel.run("existing = None\n%hangwatch restore").text()
    assert "Not restored: half_built[1] (ValueError" in said and "`__del__` will not run" in said
    kernel.run("gone = weakref.ref(whole)\ndel whole, half_built\ngc.collect()\nassert not gone() and __version__")
    kernel.run("whole, folder = Owner('u5'), tempfile.TemporaryDirectory(dir='.', prefix='u6')")
    kernel.run("%hangwatch restore --overwrite\ngc.collect()")
    assert sorted(path.name[:2] for path in sandbox.folder.glob("u[0-9]*")) == ["u1", "u2", "u3", "u4", "u5", "u6"]
    kernel.run("Owner('u7')\nNone\nassert not os.path.exists('u7')")


def test_a_variable_is_not_blamed_for_what_it_reaches_through_the_kernel():
    namespace = {}
    file = io.BytesIO()
    values = {"bad": [(n for n in ())], "good": {"globals": namespace}}
    values["holder"] = [values["bad"]]
    writer = pickling.VariableWriter(file, namespace, values.values())
    variables = {name: writer.write(name, value) for name, value in values.items()}
    reader = loading.VariableReader(file, rescue_format.Manifest(0, "", variables, {}), namespace)
    namespace["bad"], _ = reader.read("bad")
    assert not reader.read("good")[1] and list(reader.read("holder")[1]) == ["holder[0][0]"]


class Measured(np.ndarray):
    pass


class PicklesItself(np.ndarray):
    def __reduce__(self):
        return np.array, (self.tolist(),)


VIEWS = {
    "dates": (np.arange(9).astype("M8[D]"), lambda a: a[5:]),
    "durations": (np.arange(12).astype("m8[s]").reshape(3, 4).T.copy("F"), lambda a: a[::-1, 1:]),
    "many dates": (np.arange(200_000).astype("M8[s]").reshape(2, -1).copy("F"), lambda a: a[1, 5:9]),
    "objects": (np.array([[1], "a", None, 2], object), lambda a: a[:0:-2]),
    "masked": (np.ma.masked_less(np.arange(9.0), 7), lambda a: a[5:]),
    "masking": (np.arange(9.0), np.ma.masked_array),
    "windows": (np.arange(9.0), lambda a: sliding_window_view(a, 3)),
    "strided": (np.arange(9.0), lambda a: as_strided(a[1:], (3,), (16,))),
    "records": (np.ones(9, [("x", "f8")]), lambda a: a.view(np.recarray)),
    "of a subclass": (np.arange(9).view(Measured).copy(), lambda a: np.asarray(a)[2:]),
}


@pytest.mark.parametrize("kind", VIEWS)
def test_a_view_stays_a_view(kind):
    whole, cut = VIEWS[kind]
    view = cut(whole)
    back, said = read(*save(view=view, whole=whole))
    back, said_again = read(*save(whole=back.whole, view=back.view))
    assert np.shares_memory(back.view, back.whole) and not said and not said_again
    assert repr(back.view) == repr(view) and repr(back.whole) == repr(whole)
    assert back.view.flags.writeable == view.flags.writeable
    if kind == "masked":
        back.view[-1] = np.ma.masked
        assert back.whole.mask[-1]


@dataclasses.dataclass(frozen=True)
class Frozen:
    rate: int


@pytest.mark.parametrize("args", [argparse.Namespace(rate=1), Frozen(1)])
def test_the_dict_of_an_object_stays_its_dict(args):
    for values in ({"args": args, "held": [vars(args)]}, {"held": [vars(args)], "args": args}):
        back, said = read(*save(**values))
        assert back.held[0] is vars(back.args) and back.args.rate == 1 and not said


def test_sharing_that_is_lost_is_named():
    whole, memory, space = np.arange(9), bytearray(8), types.SimpleNamespace(rate=1)
    views = {"own": whole.view(PicklesItself), "borrowed": np.frombuffer(memory)}
    _, said = read(*save(whole=whole, memory=memory, space=space, params=vars(space), **views))
    assert set(said) == {"own", "borrowed", "space"} and all("copy" in each for each in said.values())


LIBRARY = """
class NDFrame:
    def __getstate__(self): return {'rows': self._rows}
    def __setstate__(self, state): self._rows = state['rows']
class ImageFile(NDFrame):
    pass
"""


def stand_in(monkeypatch, package, name, **attributes):
    """As in pandas and Pillow, its class chooses what is pickled."""
    monkeypatch.setitem(sys.modules, package, module := types.ModuleType(package))
    exec(LIBRARY, vars(module))
    value = getattr(module, name)()
    vars(value).update(attributes, _rows=[1])
    return value


def test_attributes_of_frames_and_arrays_come_back(monkeypatch):
    length = np.arange(5).view(Measured)
    length.unit = "m"
    back, said = read(*save(length=length, frame=stand_in(monkeypatch, "pandas", "NDFrame", note="mine")))
    assert (back.length.unit, back.frame.note, back.frame._rows, said) == ("m", "mine", [1], {})


def test_a_frame_that_was_cut_from_another_does_not_write_to_it(monkeypatch):
    frame = stand_in(monkeypatch, "pandas", "NDFrame")
    head = type(frame)()
    frame._rows = np.arange(9.0)
    head._rows = frame._rows[:5]
    back, said = read(*save(frame=frame, head=head))
    assert not np.shares_memory(back.frame._rows, back.head._rows) and not said


def test_the_other_frames_of_an_image_are_named(monkeypatch):
    assert not read(*save(image=stand_in(monkeypatch, "PIL", "ImageFile", is_animated=False)))[1]
    back, said = read(*save(image=stand_in(monkeypatch, "PIL", "ImageFile", is_animated=True)))
    assert back.image._rows == [1] and "only the current frame" in said["image.other_frames"]


def test_a_memmap_whose_file_has_changed_is_named_and_an_emptied_one_comes_from_the_copy(tmp_path):
    mapped = np.memmap(tmp_path / "mapped", "f4", "w+", shape=3)
    mapped[:] = 7
    rescue = save(mapped=mapped)
    mapped[0] = 8
    back, said = read(*rescue)
    assert back.mapped.tolist() == [8, 7, 7] and "has changed since" in said["part of mapped"]
    mapped[:] = 0
    reader = loading.VariableReader(*rescue, {})
    assert reader.read("mapped")[0].tolist() == [7, 7, 7] and not mapped.any()
    assert "only zeros" in reader.detached_files[str(tmp_path / "mapped")]
