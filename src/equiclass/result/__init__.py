"""`Discovery`, the result that `discover` and `load` return."""

from equiclass.result.discovery import Discovery
from equiclass.result.state import ResultCache

__all__ = ["Discovery", "ResultCache"]
