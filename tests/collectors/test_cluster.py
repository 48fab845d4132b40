from support.rig import wait_until

from jupyter_hangwatch.collectors.cluster import ClusterProbe
from jupyter_hangwatch.model.cluster_messages import ClusterQuestion
from jupyter_hangwatch.model.workers import ClusterAddress


def test_a_version_of_dask_that_we_do_not_know_costs_one_line(sandbox, monkeypatch):
    (sandbox.folder / "distributed.py").write_text("class Client:\n    def __init__(self, *_, **options): pass")
    monkeypatch.syspath_prepend(sandbox.folder)
    probe = ClusterProbe(ClusterAddress("Dask", "tcp://127.0.0.1:9"), sandbox.env)
    probe.ask(ClusterQuestion(probe.cluster, wants_stacks=True))
    answer = wait_until(lambda: probe.answer(wait=0.1))
    probe.stop()
    assert answer.cluster is None and answer.problem.startswith("asking it failed with `AttributeError")
