"""Keras."""

from __future__ import annotations

from jupyter_hangwatch.analysis.libraries.entries import Advice, Position
from jupyter_hangwatch.analysis.loops.queries import PositionQuery

_TRAINER = r"/keras/src/backend/\w+/trainer\.py$"
_IS_ENDLESS = "not epoch_iterator.steps_per_epoch and _repeats(epoch_iterator.data_adapter._dataset)"

ENTRIES = (
    Position(_TRAINER, "fit", PositionQuery("epoch", "epochs", "epochs")),
    Position(_TRAINER, "fit|evaluate|predict", PositionQuery("begin_step", "epoch_iterator._num_batches", "batches")),
    Advice(
        "keras_validation_repeats",
        _TRAINER,
        "evaluate|predict",
        "The dataset has `repeat()`, and the number of steps is unset or 0. Pass a positive `validation_steps` "
        "(`steps` for `evaluate` and `predict`), or remove `repeat()`.",
        when=_IS_ENDLESS,
        never_ends=True,
    ),
    Advice(
        "keras_training_repeats",
        _TRAINER,
        "fit",
        "The dataset has `repeat()`, and `steps_per_epoch` is unset or 0. Pass a positive one, or remove `repeat()`.",
        when=_IS_ENDLESS,
        never_ends=True,
    ),
    Advice(
        "keras_predict_in_a_loop",
        _TRAINER,
        "predict",
        "`predict` sets up a whole pipeline on every call. Pass it all the inputs at once, or call `model(x)`.",
        when="epoch_iterator.data_adapter._num_samples <= 32",
        in_loop=True,
    ),
)
