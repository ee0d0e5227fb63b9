"""Plain-text formatting of audit findings."""

from collections import Counter

from equiclass.audit import Finding
from equiclass.views.text import format_bullets, format_count, format_sections, format_table


def format_audit(findings: list[Finding]) -> str:
    """Return the overall verdict, a row per case, a row per claim, and any failures."""
    claim_counts = Counter(claim for finding in findings for claim in finding.checks)
    failures = [f"{finding.case}: {claim}" for finding in findings for claim in finding.failures]
    verdict = f"{len(failures)} FAILED" if failures else "all passed"
    case_rows = [
        ["FAILED" if finding.failures else "ok", finding.case, finding.counted]
        for finding in findings
    ]
    claim_rows = [[claim, format_count(count, "case")] for claim, count in claim_counts.items()]
    heading = f"{claim_counts.total()} checks on {format_count(len(findings), 'case')}: {verdict}."
    sections = format_sections(
        ("Cases", format_table(case_rows)),
        ("Checked", format_table(claim_rows)),
        ("Failed", format_bullets(failures)),
    )
    return "\n".join([heading, *sections])
