"""The process that imports Dask or Ray. It leaves the cluster in an orderly way when its input closes."""

from __future__ import annotations

import asyncio
import importlib
import os

from jupyter_hangwatch.model.cluster_messages import ClusterAnswer, ClusterQuestion
from jupyter_hangwatch.model.words import clip, code
from jupyter_hangwatch.transport import probe


def main() -> None:
    tell, connection = probe.open_replies(), None
    for question in probe.questions(ClusterQuestion, closing_seconds=3):
        try:
            module = importlib.import_module(f"{__package__}.{question.cluster.engine.lower()}_cluster")
            connection = connection or module.Connection(question.cluster.address)
            answer = connection.read(question)
        except (OSError, TimeoutError, asyncio.TimeoutError):
            answer = ClusterAnswer(problem="it does not answer")
        except Exception as error:  # Such as a version that we do not know.
            answer = ClusterAnswer(problem=f"asking it failed with {code(clip(repr(error), 100))}")
        tell(answer)
    if connection:
        connection.close()
    os._exit(0)
