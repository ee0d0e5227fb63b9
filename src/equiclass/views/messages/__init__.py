"""The wording of every `Message`, in one module for each package that produces messages.

Text names an option as Python code in backticks, such as `lags=` or `model="rank"`. The command
line respells these in `cli.spelling`.
"""

from equiclass.views.messages import (
    audit,
    checking,
    diagnostics,
    effects,
    equivalence,
    groups,
    interventions,
    models,
    pipeline,
    tables,
    time_series,
)
from equiclass.views.messages.registry import format_message

__all__ = [
    "audit",
    "checking",
    "diagnostics",
    "effects",
    "equivalence",
    "format_message",
    "groups",
    "interventions",
    "models",
    "pipeline",
    "tables",
    "time_series",
]
