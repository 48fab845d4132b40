"""scikit-learn."""

from __future__ import annotations

from jupyter_hangwatch.analysis.libraries.entries import Advice, Position, Shown
from jupyter_hangwatch.analysis.loops.queries import PositionQuery

_SEARCH, _SVM = r"/sklearn/model_selection/_search\.py$", r"/sklearn/svm/_base\.py$"

ENTRIES = (
    Position(
        _SEARCH, "evaluate_candidates", PositionQuery("parallel.n_completed_tasks", "n_candidates * n_splits", "fits")
    ),
    Position(
        r"/sklearn/model_selection/_validation\.py$",
        "cross_validate|cross_val_predict",
        PositionQuery("parallel.n_completed_tasks", "cv.n_splits", "fits"),
    ),
    Shown(r"/sklearn/model_selection/_validation\.py$", "_fit_and_score", "parameters"),
    Advice(
        "sklearn_svc_unscaled",
        _SVM,
        "_dense_fit",
        "Some features exceed 1,000 and `max_iter` is -1, so the solver may never converge. Scale them with "
        "`StandardScaler`, or set `max_iter`.",
        when="self.max_iter == -1 and _largest(X) > 1000 and self.kernel in ('linear', 'poly')",
    ),
    Advice(
        "sklearn_svc_many_rows",
        _SVM,
        "_dense_fit",
        "A kernel SVM takes time that grows at least with the square of the rows. Try a sample first, or a linear "
        "model such as `LinearSVC`.",
        when="len(X) > 20000",
    ),
    Advice(
        "sklearn_search_on_one_core",
        _SEARCH,
        "evaluate_candidates",
        "The search fits one model at a time. `n_jobs=-1` uses every core.",
        when="self.n_jobs is None and parallel.n_jobs == 1",  # `parallel_config` can give it more.
    ),
)
