import functools
import json
import signal

import pytest

from jupyter_hangwatch.agent.signal_handlers import waking_signals

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="Windows has no such signals")


class Handler:
    def __call__(self, number, frame):
        pass


@pytest.fixture
def handle():
    earlier = {}
    yield lambda number, handler: earlier.setdefault(number, signal.signal(number, handler))
    signal.alarm(0)
    for number, handler in earlier.items():
        signal.signal(number, handler)


@pytest.mark.parametrize(
    ("handler", "counts"),
    [
        (lambda *_: None, True),
        (Handler(), True),
        (Handler().__call__, True),
        (functools.partial(Handler.__call__, None), True),
        (json.dump, False),
        (functools.partial(json.dump), False),
        (signal.default_int_handler, False),
        (signal.SIG_IGN, False),
    ],
    ids=range(8),
)
def test_only_the_users_own_handler_counts(handle, handler, counts):
    handle(signal.SIGHUP, handler)
    assert ("SIGHUP" in waking_signals()) == counts


def test_an_alarm_counts_only_while_it_is_set(handle):
    handle(signal.SIGALRM, json.dump)
    assert "SIGALRM" not in waking_signals()
    signal.alarm(1000)
    assert "SIGALRM" in waking_signals()
