"""The disposable child that the GPU's counters, clusters, the doctor and the check of a rescue all use."""

import pytest
from support.rig import wait_until

from jupyter_hangwatch.model.gpu import GpuAnswer, GpuQuestion, GpuReading
from jupyter_hangwatch.transport.probe import Probe, ProbeError

CHILD = """
import os, time
from jupyter_hangwatch.model.gpu import *
from jupyter_hangwatch.transport import probe

def main():
    tell = probe.open_replies()
    for question in probe.questions(GpuQuestion, closing_seconds=0):
        {}
"""


@pytest.fixture
def asked(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    probes = []

    def start(answer):
        (tmp_path / "child.py").write_text(CHILD.format(answer))
        probes.append(probe := Probe("child", GpuAnswer))
        probe.ask(GpuQuestion([100_000]))
        return probe

    yield start
    for probe in probes:
        probe.kill(wait=None)


def test_a_long_answer_comes_whole_whatever_the_child_prints(asked):
    probe = asked(r"os.write(1, b'noise'); tell(GpuAnswer(GpuReading(1, driver='\udcff' * question.pids[0])))")
    assert probe.is_waiting and not probe.has_answered
    assert wait_until(lambda: probe.receive(0.1)) == [GpuAnswer(GpuReading(1, driver="\udcff" * 100_000))]
    assert probe.has_answered and not probe.is_waiting


@pytest.mark.parametrize("answer", ["os._exit(1)", "tell(question)", "tell(GpuAnswer('no reading'))"])
def test_an_end_or_a_wrong_answer_is_an_error(asked, answer):
    probe = asked(answer)
    with pytest.raises(ProbeError):
        wait_until(lambda: probe.receive(0.1))
    assert not probe.is_waiting


def test_a_stuck_child_ends_once_it_is_stopped(asked):
    probe = asked("time.sleep(1000)")
    assert probe.receive(0.1) == [] and probe.is_waiting
    probe.stop()
    wait_until(lambda: probe.child.poll() is not None)
