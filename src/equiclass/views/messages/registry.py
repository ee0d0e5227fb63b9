"""The generic function on which each message type registers its wording."""

from collections.abc import Mapping
from functools import singledispatch

from equiclass.messages import Message, SavedText


@singledispatch
def format_message(message: Message) -> str:
    """Return the text of `message`."""
    raise TypeError(f"no wording is registered for {type(message).__name__}")


@format_message.register
def _format_saved_text(message: SavedText) -> str:
    return message.text


def register_constant_texts(texts: Mapping[type[Message], str]) -> None:
    """Register the wording of message types that have no fields."""
    for message_type in texts:
        format_message.register(message_type, lambda message: texts[type(message)])
