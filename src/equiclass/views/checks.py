"""Plain-text formatting of assumption checks."""

from equiclass.diagnostics.assumption_checks import Checks
from equiclass.views.text import format_bullets

_STATUS_TITLES = {
    "noted": "Minor or accounted for",
    "passed": "No violation detected",
    "untested": "Not tested",
}


def format_check_summary(checks: Checks) -> list[str]:
    """Return bullets with each warning in full and the other checks' names by status."""
    sentences = [
        f"Warning, {check.name}: {check.finding} {check.advice}" for check in checks.warnings
    ]
    for status, title in _STATUS_TITLES.items():
        if names := [check.name for check in checks if check.status == status]:
            sentences.append(f"{title}: {', '.join(names)}.")
    return format_bullets(sentences)


def format_checks(checks: Checks) -> str:
    """Return the status, assumption, finding and advice of every check."""
    lines = []
    for check in checks:
        lines.append(f"{check.name} ({check.status}). Assumption: {check.assumption}")
        lines += format_bullets(filter(None, (check.finding, check.advice)))
    return "\n".join(lines)
