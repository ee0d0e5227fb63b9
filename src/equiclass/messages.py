"""Typed records of the findings that are shown to users as text.

Statistical code writes no English. It returns a `Message` subclass, defined in its package's
`messages` module, whose fields hold the values. The module of `views.messages` with that package's
name words it. Code that acts on a finding tests the record's type, and never its text.
"""

from msgspec import Struct


class Message(Struct, frozen=True):
    """A note, an assumption or a reason. `str(message)` is its text."""

    def __str__(self) -> str:
        from equiclass.views.messages import format_message

        return format_message(self)


class SavedText(Message, frozen=True):
    """A message from a saved result, which stores only the text."""

    text: str
