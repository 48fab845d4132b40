"""Both platforms do the same, as far as each can see. mypy checks their types."""

import inspect
import os
import subprocess
import sys

import pytest
from support.rig import wait_until

from jupyter_hangwatch import platforms
from jupyter_hangwatch.model.processes import SignalKind, ThreadState
from jupyter_hangwatch.platforms import interface, processes, this_process
from jupyter_hangwatch.platforms.portable import processes as portable_processes
from jupyter_hangwatch.platforms.portable import this_process as portable_this_process


@pytest.fixture(params=["linux", "portable"][not platforms.IS_LINUX :])
def platform(request):
    return (processes, this_process) if request.param == "linux" else (portable_processes, portable_this_process)


@pytest.fixture
def child():
    command, pipe = [sys.executable, "-c", "print(input(), flush=True); input()"], subprocess.PIPE
    with subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, env={**os.environ, "MARK": "é"}) as started:
        yield started
        started.kill()


def test_each_name_is_there_with_its_parameters(platform):
    """A star import could hide a name behind another module's import, which mypy would not see."""
    for module, protocol in zip(platform, (interface.Processes, interface.ThisProcess), strict=True):
        assert [name for name in protocol.__annotations__ if not hasattr(module, name)] == []
        wanted = {
            name: list(inspect.signature(f).parameters)[1:] for name, f in vars(protocol).items() if name[0] != "_"
        }
        assert {name: list(inspect.signature(getattr(module, name)).parameters) for name in wanted} == wanted


def test_a_child_is_read_from_its_start_to_its_end(platform, child):
    others, own = platform
    pid = child.pid
    assert not own.is_readable(child.stdout, 0)
    child.stdin.write(b"started\n")
    wait_until(lambda: own.is_readable(child.stdout, 0.1))

    assert others.exists(pid) and others.may_signal(pid) and not others.has_ended(pid)
    assert others.arguments(pid)[1:] == child.args[1:] and "input()" in others.command(pid)
    assert others.environment(pid)["MARK"] == "é"
    assert others.identity(pid) == others.identity(pid) != others.identity(os.getpid())
    assert others.start_time(pid) >= others.start_time(os.getpid())
    assert pid in others.descendants(os.getpid())
    [seen] = [each for each in others.children(os.getpid(), 0, others.ThreadCache()) if each.pid == pid]
    assert [thread.tid for thread in seen.threads] == [others.main_thread(pid)]
    assert others.sample(pid, others.main_thread(pid), 1.5).at == 1.5
    assert others.memory_left(pid)[0] > 0 and others.memory_limit(pid) > 0
    assert not others.wait_for_end(pid, None, 0)

    others.kill(pid)
    wait_until(lambda: others.wait_for_end(pid, None, 0.1) and others.has_ended(pid))
    assert others.signal_numbered(-child.wait()) == others.signal_of_kind(SignalKind.KILL)
    assert not others.exists(pid) and others.identity(pid) is None and others.state(pid) is ThreadState.ENDED
    with pytest.raises(others.FAILURES):
        others.process(pid, 0, others.ThreadCache())


def test_a_memory_file_keeps_what_is_appended_and_knows_when_it_was_closed(platform):
    _, own = platform
    file = own.memory_file("test", appends=True)
    os.write(file.number, b"first")
    assert own.read_at(file.number, 3, 1) == b"irs"
    os.write(file.number, b" second")
    assert own.read_at(file.number, 100, 0) == b"first second" and file.is_intact
    os.close(file.number)
    assert not file.is_intact


def test_a_local_connection_carries_bytes(platform, tmp_path_factory):
    _, own = platform
    path = str(tmp_path_factory.mktemp("s") / "s")
    with own.listen_locally(path) as listener, own.connect_locally(path) as client, listener.accept()[0] as server:
        assert not own.wait_for_socket(server, 0, to_read=True, to_write=False)
        client.sendall(b"x", own.SEND_FLAGS)
        wait_until(lambda: own.wait_for_socket(server, 0.1, to_read=True, to_write=False))
        assert server.recv(1) == b"x" and own.peer_pid(server) in (os.getpid(), 0)  # 0 is unknown.


def test_a_file_that_others_could_have_written_is_refused(platform, tmp_path):
    _, own = platform
    (path := tmp_path / "rescue").touch(0o600)
    own.open_trusted(path).close()
    path.chmod(0o666)
    with pytest.raises(ValueError, match="unpickling runs code"):
        own.open_trusted(path)
