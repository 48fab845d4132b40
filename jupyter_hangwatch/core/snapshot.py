"""The stored form of a run. Its evidence, judged again, gives the verdict that stands beside it."""

from __future__ import annotations

from typing import Any

from .codec import decode, encode
from .evidence import Evidence
from .report import Report

FORMAT = 1


def to_snapshot(evidence: Evidence, report: Report) -> dict[str, Any]:
    verdict = {**report.summary(), "headline": report.headline}
    return {"format": FORMAT, "verdict": verdict, "evidence": encode(evidence)}


def evidence_in(snapshot: Any) -> Evidence:
    if not isinstance(snapshot, dict) or "format" not in snapshot:
        raise ValueError("this is not a hangwatch snapshot")
    if snapshot["format"] != FORMAT:
        raise ValueError(f"this snapshot has format {snapshot['format']!r}, and this version reads format {FORMAT}")
    return decode(Evidence, snapshot.get("evidence"))
