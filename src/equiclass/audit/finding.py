"""The result of one audit case."""

from typing import NamedTuple

from equiclass.audit.messages import Claim, ClaimName
from equiclass.messages import Message


class Finding(NamedTuple):
    """The result of one audit case. The field names are keys of `equiclass audit --json`.

    Attributes
    ----------
    case : str
        The name of the case.
    counted : str
        A summary of what was enumerated.
    checks : dict of str to bool
        Whether each claim passed.
    """

    case: str
    counted: str
    checks: dict[str, bool]

    @property
    def failures(self) -> list[str]:
        """The claims that failed."""
        return [claim for claim, has_passed in self.checks.items() if not has_passed]


def build_finding(case: Message, counts: Message, checks: dict[ClaimName, bool]) -> Finding:
    """Return the `Finding` with the text of `case`, `counts` and each claim in `checks`."""
    claims = {str(Claim(name)): has_passed for name, has_passed in checks.items()}
    return Finding(str(case), str(counts), claims)
