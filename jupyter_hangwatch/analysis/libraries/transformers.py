"""transformers."""

from __future__ import annotations

from jupyter_hangwatch.analysis.libraries.entries import Advice, Position, Shown
from jupyter_hangwatch.analysis.loops.queries import PositionQuery

_GENERATION = r"/transformers/generation/utils\.py$"
_PROMPT = "input_ids_length"  # `max_length` and `input_ids` both include the prompt's tokens.

ENTRIES = (
    Position(
        _GENERATION,
        "_sample",
        PositionQuery("input_ids.shape[1]", "generation_config.max_length", "tokens", start=_PROMPT),
    ),
    Shown(_GENERATION, "generate", _PROMPT),
    Position(
        r"/transformers/trainer\.py$",
        "_inner_training_loop",
        PositionQuery("self.state.global_step", "self.state.max_steps", "steps"),
    ),
    Advice(
        "transformers_long_generation",
        _GENERATION,
        "generate",
        "`generate` goes on for over 2,000 new tokens unless the model ends first. Set a smaller `max_new_tokens`.",
        when=f"generation_config.max_length - {_PROMPT} > 2000",
    ),
)
