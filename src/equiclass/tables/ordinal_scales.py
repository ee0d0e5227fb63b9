"""Inference of the order of text labels: rating (Likert) scales and numeric ranges."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial

_UNIPOLAR_SCALES = (
    "never; almost never|hardly ever|very rarely; rarely|seldom; occasionally; sometimes; "
    "fairly often; often|frequently|regularly; usually|most of the time; "
    "very often|very frequently; almost always; always|all the time",
    "never; yearly|annually; quarterly; monthly; weekly; daily; hourly",
    "no|none|absent; minimal; mild|slight|light|minor; moderate; marked; severe|heavy|major; "
    "very severe|very heavy; extreme|critical",
    "very poor; poor; fair; average; good; very good; excellent",
    r"not at all( \w+)?|none; (a little|slightly)( \w+)?; some|somewhat( \w+)?; moderately( \w+)?; "
    r"quite( a bit| \w+); a lot|very( \w+)?; a great deal|extremely( \w+)?",
)
"""Rating scales, each a list of level patterns in ascending order, separated by "; "."""
_BIPOLAR_ANCHORS = (
    ("disagree", "agree"),
    ("(dis|un)satisfied", "satisfied"),
    ("unlikely", "likely"),
    ("unimportant", "important"),
    ("unhappy", "happy"),
    ("oppose", "support|favou?r"),
    ("negative", "positive"),
    ("bad|poor", "good"),
    ("worse", "better"),
    ("low", "high"),
    ("small|short", "large|big|long|tall"),
)
_INTENSIFIERS = (
    "slightly|a little",
    "somewhat|tend to|fairly|rather|moderately",
    "",
    "very|strongly|much",
    "extremely|completely|totally",
)
_MIDPOINT = (
    "neutral|neither.*|undecided|(about the )?same|unchanged|medium|med|mid|middle|moderate"
    "|intermediate|average|avg|normal|fair"
)
_NUMBER = r"[$€£]?(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|-?inf)(k\b)?(?: ?[^\W\d]+|%)??"
_RANGE_PATTERNS = (
    (rf"(?:<=?|≤|under|below|less than|up to) ?{_NUMBER}", -1),
    (rf"{_NUMBER} (?:or|and) (?:less|fewer|under|below|younger)", -1),
    (_NUMBER, 0),
    (rf"[(\[]?{_NUMBER} ?(?:-|\u2013|to|,) ?{_NUMBER}[)\]]?", 1),
    (rf"(?:>=?|≥|over|above|more than) ?{_NUMBER}", 2),
    (rf"{_NUMBER}(?: ?\+(?: ?[^\W\d]+)?| (?:or|and) (?:more|over|above|older))", 2),
)
"""Range patterns, each with a tie-breaker that orders ranges with the same first number."""

Rank = tuple[float, int]


def infer_scale_order(labels: Sequence[str]) -> tuple[str, ...] | None:
    """Return `labels` in ascending order, or None unless one scale ranks all distinctly."""
    texts = [" ".join(label.casefold().replace("_", " ").split()) for label in labels]
    for rank_label in _RANK_FUNCTIONS:
        if texts and rank_label(texts[0]) is not None:
            label_by_rank = {
                rank: label for rank, label in zip(map(rank_label, texts), labels) if rank
            }
            if len(label_by_rank) == len(labels):
                return tuple(label_by_rank[rank] for rank in sorted(label_by_rank))
    return None


def _rank_scale_label(level_patterns: list[str], text: str) -> Rank | None:
    return next(
        ((i, 0) for i, pattern in enumerate(level_patterns) if re.fullmatch(pattern, text)), None
    )


def _rank_bipolar_label(low_anchor: str, high_anchor: str, text: str) -> Rank | None:
    """Rank `text` on the scale from `low_anchor` to `high_anchor`, whose midpoint is 0."""
    if text in ("none", "zero"):
        return -math.inf, 0
    if re.fullmatch(_MIDPOINT, text):
        return 0, 0
    for sign, anchor in ((-1, low_anchor), (1, high_anchor)):
        if re.search(anchor, text):  # so that few of the level patterns are compiled
            patterns = [f"({word}) ?({anchor})|({anchor}) ({word})" for word in _INTENSIFIERS]
            if rank := _rank_scale_label(patterns, text):
                return sign * (rank[0] + 1), 0
    return None


def _rank_range(text: str) -> Rank | None:
    for pattern, tie_breaker in _RANGE_PATTERNS:
        if match := re.fullmatch(pattern, text):
            # In "10-20k" the suffix k applies to both bounds.
            multiplier = 1000 if any(match.groups()[1::2]) else 1
            return float(match[1].replace(",", "")) * multiplier, tie_breaker
    return (0, -1) if text == "none" else None


def _rank_unambiguous_range(text: str) -> Rank | None:
    """Rank a range, but reject labels such as 1a, 2b and 3c, which are usually nominal."""
    return None if re.fullmatch(r"\d+[^\W\dk]", text) else _rank_range(text)


_RANK_FUNCTIONS: tuple[Callable[[str], Rank | None], ...] = (
    _rank_unambiguous_range,
    *(partial(_rank_bipolar_label, *anchors) for anchors in _BIPOLAR_ANCHORS),
    *(partial(_rank_scale_label, scale.split("; ")) for scale in _UNIPOLAR_SCALES),
)
