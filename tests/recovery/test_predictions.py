"""What a card predicts of an interrupt, on recorded cases."""

import pytest
from support import recordings
from support.cases import CASES

from jupyter_hangwatch.recovery import options


@pytest.mark.parametrize(
    ("name", "prediction"),
    [
        ("helper_swallows_the_interrupt", "An interrupt is unlikely to work. `except:`"),
        ("finally_swallows_the_interrupt", "An interrupt is unlikely to work. The `finally` block"),
        ("finally_joins_a_thread", "One interrupt is unlikely to be enough: `helper.join()`"),
        ("one_match_under_another_name", "An interrupt is likely to work"),
    ],
)
def test_the_prediction(name, prediction):
    report = recordings.verdicts(next(case for case in CASES if case.path.stem == name))[-1]
    assert options.offer(report, options.Attempts()).notice.startswith(prediction)
