"""Detection of the common text encodings: UTF-8, UTF-16 and cp1252."""

from charset_normalizer import from_bytes


def detect_encoding(text: bytes) -> str:
    """Return the codec of `text`: UTF-8, UTF-16 with a byte-order mark, or cp1252.

    If none matches, return UTF-8, so that decoding raises an error.
    """
    matches = from_bytes(
        text, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1e9, preemptive_behaviour=False
    )
    candidates = {name for match in matches for name in match.could_be_from_charset}
    return "utf-8-sig" if "utf_8" in candidates else max(candidates, default="utf-8-sig")
