"""The words that could be a secret which we know of, but could not read.

A secret may sit in an object that no variable of the cell leads to, and a kernel may die before it has been asked.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from jupyter_hangwatch.model.evidence import Evidence
from jupyter_hangwatch.model.values import ValueKind
from jupyter_hangwatch.verdict.masking import shapes
from jupyter_hangwatch.verdict.masking.sources import Sources

_BETWEEN_WORDS = re.compile(r"""[\s"'`,;=()\[\]{}<>]+|(?<=\w)[:.](?=\s|$)""")


def suspect_words(evidence: Evidence, sources: Sources) -> set[str]:
    texts = list(_passed_on(evidence)) if sources.asks_for_a_secret else []
    if (death := evidence.death) and (sources.asks_for_a_secret or sources.private):
        texts += [death.stdout, death.stderr]
    words = {word for text in texts for word in _BETWEEN_WORDS.split(text)}
    words |= {part for word in words if "/" not in word for part in re.split("[:@]", word)}
    return {word for word in words if shapes.could_be_credential(word) and word not in sources}


def _passed_on(evidence: Evidence) -> Iterator[str]:
    """The texts into which a program puts its values: errors, error output and command lines."""
    yield evidence.stderr
    yield from (failure.text for failure in evidence.failures)
    yield from (thread.error for thread in evidence.inside.dead_threads)
    yield from (child.command for look in evidence.looks[-1:] for child in look.children)
    if values := evidence.values:
        yield from values.failed_tasks
        shown = (value for scope in values.scopes for value in scope.values.values())
        yield from (value.text for value in shown if value.kind is ValueKind.ERROR)
