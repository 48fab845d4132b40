"""Keeps a diagnosis when masking has removed some of the evidence for it."""

from __future__ import annotations

import re
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from jupyter_hangwatch.model.evidence import Evidence
from jupyter_hangwatch.model.report import Report
from jupyter_hangwatch.model.words import CODE_SPAN
from jupyter_hangwatch.snapshot.masking import Masker
from jupyter_hangwatch.verdict.masking.spans import MASK

_WORD = re.compile(r"\w+")


def worded_for(shared: Evidence, whole: Evidence, report: Report, masker: Masker) -> Report:
    """The report on the whole evidence. What its causes quote loses each word that `shared` has lost."""
    before = "\n".join(set(_texts(msgspec.to_builtins(whole))))
    after = {word for text in set(_texts(msgspec.to_builtins(shared))) for word in _WORD.findall(text)}

    def word(match: re.Match[str]) -> str:
        return match[0] if match[0] in after or match[0] not in before else MASK

    def sentence(text: str) -> str:
        quoted = CODE_SPAN.sub(lambda span: _WORD.sub(word, span[0]), masker.text(text))
        return re.sub(rf"{MASK}(?:[^\w`]+{MASK})+", MASK, quoted)

    causes = tuple(
        replace(each, title=sentence(each.title), seen=(*map(sentence, each.seen),), fix=(*map(sentence, each.fix),))
        for each in report.causes
    )
    return replace(report, headline=sentence(report.headline), causes=causes)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        yield from (text for each in (value.values() if isinstance(value, dict) else value) for text in _texts(each))
