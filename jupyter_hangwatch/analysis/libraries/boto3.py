"""boto3."""

from __future__ import annotations

from jupyter_hangwatch.analysis.libraries.entries import Advice, Retry

ENTRIES = (
    Retry(r"/botocore/endpoint\.py$", "_send_request", ("exception", "success_response[0]"), "attempts"),
    Advice(
        "boto3_lists_a_whole_bucket",
        r"/botocore/paginate\.py$",
        "__iter__",
        "This lists the whole bucket, a thousand keys for each request. Pass a `Prefix` to narrow it.",
        # Of a bucket's listings, only those of its keys have `MaxKeys`.
        when="self._limit_key == 'MaxKeys' and self._max_items is None and self._page_size is None"
        " and not (self._op_kwargs.get('Prefix') or self._op_kwargs.get('Delimiter'))",
    ),
)
