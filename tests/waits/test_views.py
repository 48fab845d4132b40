"""How a chain is shown."""

from msgspec.structs import replace
from support import recordings
from support.cases import CASES

from jupyter_hangwatch.model.report import Link
from jupyter_hangwatch.model.stacks import Frame, Stack
from jupyter_hangwatch.verdict.judge import judge
from jupyter_hangwatch.views import html


def evidence_of(name):
    return recordings.ticks(next(case for case in CASES if case.path.stem == name))[-1]


def test_the_panel_and_the_page_draw_a_cycle_and_the_card_gives_each_link_a_line():
    report = judge(evidence := evidence_of("thread_is_joined_under_its_lock"))
    for drawn in (html.panel_parts(report)["findings"], html.page(report, evidence)):
        assert ">thread save</text>" in drawn and ">waits for guard</text>" in drawn
    card = html.part("findings", report)
    assert "<svg" not in card and "<br>Thread <code>save</code> waits" in card


def test_a_long_cycle_is_cut_short_and_its_names_stay_text():
    report = judge(evidence_of("thread_is_joined_under_its_lock"))
    cause = replace(report.causes[0], cycle=(Link("<script>", "<b>"),) * 50)
    drawn = html.panel_parts(replace(report, causes=(cause,)))["findings"]
    assert drawn.count("<rect") == 6 and "45 more" in drawn and "<script>" not in drawn


def test_idle_pool_threads_are_one_line():
    evidence = evidence_of("thread_is_joined_under_its_lock")
    idle = (Frame("_worker", "/opt/python/lib/python3.11/concurrent/futures/thread.py", 81),)
    pool = (Stack(900_000 + n, f"ThreadPoolExecutor-0_{n}", idle) for n in range(31))
    last = replace(evidence.dumps[-1], stacks=(*evidence.dumps[-1].stacks, *pool))
    stacks = judge(replace(evidence, dumps=(*evidence.dumps[:-1], last))).stacks
    shown = [(each.title, each.status, each.rows) for each in stacks if "ThreadPoolExecutor" in each.title]
    assert shown == [("ThreadPoolExecutor-0_0 and 30 more like it", "idle", ())]
