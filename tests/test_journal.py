"""What a watcher that takes over is told."""

import os

import pytest

from jupyter_hangwatch.watcher.journal import Journal

HELLO = {"kind": "hello", "pid": 1}


def cell(run, code="pass"):
    started, ended = {"kind": "started", "run": run}, {"kind": "ended", "run": run}
    return [started, {"kind": "source", "file": f"cell {run}", "source": code, "running": True}, ended]


@pytest.fixture
def descriptor(tmp_path):
    with open(tmp_path / "journal", "w+b") as file:
        yield file.fileno()


def test_only_the_running_cell_is_replayed_as_running(descriptor):
    journal, (started, source, ended) = Journal(descriptor), cell(2)
    settings = {"kind": "settings", "patience": 3}
    journal.note([HELLO, *cell(1), started, source, {"kind": "answer"}, settings])
    journal.note_card("hw-1")
    first = {**cell(1)[1], "running": False}
    assert Journal(descriptor).replay() == [HELLO, first, {**started, "card": "hw-1"}, source, settings]
    journal.note([ended])
    journal.note_card("")
    assert [each["kind"] for each in Journal(descriptor).replay()] == ["hello", "source", "source"]


def test_a_line_that_was_cut_short_costs_no_other(descriptor):
    Journal(descriptor).note([HELLO])
    os.pwrite(descriptor, b'{"kind": "source", "file": "' + b"x" * 500, os.fstat(descriptor).st_size)
    successor = Journal(descriptor)
    assert successor.replay() == [HELLO]
    successor.note(cell(1)[:2])
    assert Journal(descriptor).replay() == [HELLO, *cell(1)[:2]]


def test_it_stays_small_and_keeps_the_newest(descriptor):
    journal = Journal(descriptor)
    journal.note([HELLO])
    for run in range(300):
        journal.note(cell(run, "x" * 100_000))
    hello, *sources = Journal(descriptor).replay()
    assert os.fstat(descriptor).st_size < 5 << 20 and hello == HELLO
    assert [source["file"] for source in sources[-15:]] == [f"cell {run}" for run in range(285, 300)]


def test_one_that_missed_a_message_is_emptied_for_good(descriptor, monkeypatch):
    journal = Journal(descriptor)
    journal.note([HELLO, *cell(1)[:2]])
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", lambda *_: 0)
        journal.note(cell(1)[2:])
    journal.note(cell(2))
    assert os.fstat(descriptor).st_size == 0
