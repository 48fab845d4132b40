"""requests, httpx and httpx2."""

from __future__ import annotations

from jupyter_hangwatch.analysis.libraries.entries import Advice

ENTRIES = (
    Advice(
        "requests_without_timeout",
        r"/requests/sessions\.py$",
        "request",
        "This request has no `timeout`, so requests will wait for ever for a server that does not answer.",
        when="timeout is None",
    ),
    Advice(
        "httpx_without_timeout",
        r"/httpx2?/_client\.py$",
        "send",
        "This request has `timeout=None`, so httpx will wait for ever for a server that does not answer.",
        when="request.extensions['timeout']['read'] is None",
    ),
)
