"""The text of each message contains the values of its fields."""

import pytest

from equiclass.messages import Message
from equiclass.tables import messages
from equiclass.views.messages import format_message


def test_every_message_type_has_wording():
    message_types = {
        member
        for member in vars(messages).values()
        if isinstance(member, type) and issubclass(member, Message)
    }
    assert message_types - format_message.registry.keys() == {Message, messages.NonVariable}


@pytest.mark.parametrize(
    ("message", "expected_fragments"),
    [
        (messages.GroupLike('a "b"', 1200, False), ["1,200", r'`group="a \"b\""`']),
        (messages.RequestedNonVariable("site", messages.GroupLike("site", 14, True)), ["14"]),
        (messages.InferredOrdinal(("rating",)), ['`types={"rating": "continuous"}`']),
        (messages.MaskedOutliers((("dose", 20_000, 1e6),)), ["1e+06", "20,001", "dose"]),
        (messages.MaskedSentinels((("age", (998.0, 999.0)),)), ["998", "999", "age"]),
        (messages.MissingTokens(("NA",), ("kind",), True), ["'NA'", "kind", "`reading="]),
        (messages.DroppedRows(3, "totals"), ["3", '"keep": "totals"']),
        (messages.DroppedRows(3, "duplicates"), ["3", '"keep": "duplicates"']),
        (messages.DroppedRows(3, "empty"), ["3"]),
        (messages.DroppedRows(3, "unlabelled", ("site",)), ["3", "site"]),
        (messages.DroppedRows(3, "incomplete", ("dose",)), ["3", "dose"]),
    ],
)
def test_message_text_contains_field_values(message, expected_fragments):
    assert [fragment for fragment in expected_fragments if fragment not in str(message)] == []
