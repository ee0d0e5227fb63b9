"""The parser and writer of dagitty text: `dag { A -> B <- {C D}; B -- E [attributes] }`.

The header and the outer braces are optional.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from equiclass.errors import InputError, TooLargeError
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL

MAX_CHARACTER_COUNT = 50_000_000
"""The maximum length of graph text."""
MAX_EDGE_COUNT = 5_000_000
"""The maximum number of edges, which bounds the expansion of `{A B} -> {C D}`."""
MAX_NESTING_DEPTH = 100
"""The maximum depth of nested braces."""

_LEFT_SYMBOLS = {TAIL: "", ARROW: "<", CIRCLE: "@"}
_RIGHT_SYMBOLS = {TAIL: "", ARROW: ">", CIRCLE: "@"}
EDGE_SYMBOLS = {
    (left, right): f"{_LEFT_SYMBOLS[left]}-{_RIGHT_SYMBOLS[right]}"
    for left in _LEFT_SYMBOLS
    for right in _RIGHT_SYMBOLS
}
EDGE_SYMBOLS |= {(TAIL, TAIL): "--", (CIRCLE, TAIL): "@--", (TAIL, CIRCLE): "--@"}
_MARKS_BY_SYMBOL = {symbol: marks for marks, symbol in EDGE_SYMBOLS.items()}

_UNQUOTED_NAME = r"[\w.]+"
_QUOTED_NAME = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = re.compile(
    rf"(?P<separator>[\s;,]+)|(?P<name>{_UNQUOTED_NAME}|{_QUOTED_NAME})"
    rf"|(?P<edge>{'|'.join(sorted(_MARKS_BY_SYMBOL, key=len, reverse=True))})"
    rf'|(?P<attributes>\[(?:[^\]"]|{_QUOTED_NAME})*+\])|(?P<setting>=\s*(?:{_QUOTED_NAME}|[\w.-]+))'
    r"|(?P<open>\{)|(?P<close>\})|(?P<stray>.)",
    re.DOTALL,
)
_HEADER = re.compile(
    rf"\s*+(?:strict\s++)?(dag|pdag|mag|pag|digraph|graph)(?:\s++(?:{_UNQUOTED_NAME}|{_QUOTED_NAME}))?\s*+(?=\{{)",
    re.IGNORECASE,
)
_ATTRIBUTE = re.compile(rf"({_UNQUOTED_NAME})(?:\s*=\s*(?:{_QUOTED_NAME}|[\w.-]+))?", re.DOTALL)

_ROLES = ("exposure", "outcome", "latent", "adjusted", "selected")
_ROLE_BY_ATTRIBUTE = {spelling: role for role in _ROLES for spelling in (role, role[0])}
_ROLE_BY_ATTRIBUTE |= {
    "source": "exposure",
    "target": "outcome",
    "unobserved": "latent",
    "u": "latent",
}
_KEYWORDS = ("graph", "node")
"""The keywords that start a default-attribute statement."""
_DOT_KEYWORDS = (*_KEYWORDS, "edge")
_ATTRIBUTE_LIST_START = re.compile(r"\s*\[")
_DOT_ARROW_ATTRIBUTES = {"dir", "arrowhead", "arrowtail"}

MarkedEdge = tuple[str, str, int, int]
"""An edge as `(a, b, mark at a, mark at b)`."""


@dataclass
class ParsedGraph:
    """The unvalidated content of dagitty text.

    `kind` is the keyword of the header, if any. `roles` maps each role, such as "exposure" or
    "latent", to its nodes.
    """

    kind: str | None = None
    nodes: set[str] = field(default_factory=set)
    edges: list[MarkedEdge] = field(default_factory=list)
    roles: dict[str, set[str]] = field(default_factory=dict)


@dataclass
class _ParserScope:
    """The parser state within one pair of braces.

    `members` holds all its nodes. `previous_nodes` is the latest operand, and `roles` the roles
    already assigned to it. `pending_symbol` is an edge symbol that awaits its right operand.
    `is_in_chain` tells whether the latest operand followed an edge symbol.
    """

    members: set[str] = field(default_factory=set)
    previous_nodes: set[str] = field(default_factory=set)
    pending_symbol: str | None = None
    is_in_chain: bool = False
    roles: set[str] = field(default_factory=set)


def parse_dagitty(text: str) -> ParsedGraph:
    """Parse dagitty `text`.

    Raises `InputError` on a syntax error, and `TooLargeError` if `text` exceeds a limit.
    """
    if len(text) > MAX_CHARACTER_COUNT:
        raise TooLargeError(
            f"The graph text is over the limit of {MAX_CHARACTER_COUNT:,} characters."
        )
    header = _HEADER.match(text)
    parsed_graph = ParsedGraph(kind=header[1].lower() if header else None)
    scopes = [_ParserScope()]
    tokens = _iter_tokens(text, header.end() if header else 0)
    for token in _skip_dot_statements(tokens, parsed_graph.kind in ("digraph", "graph")):
        kind, scope = token.lastgroup, scopes[-1]
        if kind == "name":
            _add_nodes(parsed_graph, scope, {_unquote_name(token[0])})
        elif kind == "edge" and scope.previous_nodes and not scope.pending_symbol:
            scope.pending_symbol = token[0]
        elif kind == "attributes" and scope.previous_nodes and not scope.pending_symbol:
            _apply_attributes(parsed_graph, scope, _parse_attributes(token[0]))
        elif kind == "open":
            if len(scopes) > MAX_NESTING_DEPTH:
                raise TooLargeError(f"Braces are nested past the limit of {MAX_NESTING_DEPTH}.")
            scopes.append(_ParserScope())
        elif kind == "close" and len(scopes) > 1 and not scope.pending_symbol:
            scopes.pop()
            _add_nodes(parsed_graph, scopes[-1], scope.members)
        else:
            raise _create_syntax_error(text, token)
    if scopes[-1].pending_symbol:
        raise InputError(
            f"The graph text ends after {scopes[-1].pending_symbol!r}: a node must follow."
        )
    if len(scopes) > 1:
        raise InputError("The graph text has a '{' that is never closed.")
    parsed_graph.nodes = scopes[0].members
    return parsed_graph


def check_unambiguous(text: str) -> None:
    """Raise `InputError` for valid dagitty `text` that is probably a typo.

    The cases are an empty name, a graph attribute outside braces, a role after an edge, and in
    text that has no header, two names separated only by spaces or a list of names beside an edge.
    """
    _check_roles_and_lists(text)
    previous_name, depth = None, 0
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup
        depth += (kind == "open") - (kind == "close")
        if token[0] == '""':
            raise InputError("A variable needs a name between its quotes.")
        if kind == "setting" and not depth:
            raise _create_syntax_error(text, token)
        if kind == "name" and previous_name and not depth and not _HEADER.match(text):
            name = quote_name(f"{_unquote_name(previous_name[0])} {_unquote_name(token[0])}")
            raise InputError(
                f"Put a name with a space in double quotes, as in {name}. Between two "
                "variables, write an arrow or a semicolon."
            )
        if kind != "separator" or token[0].strip(" \t"):
            previous_name = token if kind == "name" else None


def _check_roles_and_lists(text: str) -> None:
    """Raise `InputError` for `A -> B [latent]`, `A -> B, C` or `A, B -> C`."""
    # One character per token: n for a name, e for an edge, r for a role, or the punctuation.
    symbols = []
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "separator":
            symbols.append(";" if set(token[0]) & set(";\n") else "," * ("," in token[0]))
        elif token.lastgroup == "attributes":
            symbols.append("r" if "latent" in _parse_attributes(token[0]) else "")
        else:
            symbols.append({"name": "n", "edge": "e"}.get(token.lastgroup or "", token[0][0]))
    pattern = "".join(symbols)
    if re.search("enr", pattern):
        raise InputError(
            "[latent] after an edge marks no variable. Give the variable its own statement, as in "
            "U [latent]; U -> A."
        )
    if not _HEADER.match(text) and re.search("en,n(?!e)|(?<!e)n,ne", pattern):
        raise InputError(
            "A comma ends a statement, so a list beside an arrow needs braces, as in A -> {B C}. "
            "For a variable with no edge, write a semicolon."
        )


def _iter_tokens(text: str, start: int) -> Iterator[re.Match[str]]:
    """Yield the tokens, skipping separators and graph attributes such as `bb="0,0,1,1"`."""
    pending_token = None
    for token in _TOKEN.finditer(text, start):
        if token.lastgroup == "setting" and pending_token and pending_token.lastgroup == "name":
            pending_token = None
        elif token.lastgroup != "separator":
            if pending_token:
                yield pending_token
            pending_token = token
    if pending_token:
        yield pending_token


def _skip_dot_statements(tokens: Iterator[re.Match[str]], is_dot: bool) -> Iterator[re.Match[str]]:
    """Yield `tokens`, skipping defaults such as `node [shape=box]` and DOT subgraph headers."""
    keywords = _DOT_KEYWORDS if is_dot else _KEYWORDS
    follows_edge = False
    for token in tokens:
        word = token[0].lower() if is_dot else token[0]
        if is_dot and word == "subgraph":
            tokens_after_name = (other for other in tokens if other.lastgroup != "name")
            yield from islice(tokens_after_name, 1)
        elif (
            word in keywords
            and not follows_edge
            and _ATTRIBUTE_LIST_START.match(token.string, token.end())
        ):
            if (attributes := next(tokens)).lastgroup != "attributes":
                raise _create_syntax_error(token.string, attributes)
            _parse_attributes(attributes[0])
        else:
            yield token
        follows_edge = token.lastgroup == "edge"


def _parse_attributes(text: str) -> set[str]:
    """Return the attribute names in `text`. DOT's arrow styles raise `InputError`."""
    attributes = set(_ATTRIBUTE.findall(text))
    if arrow_attributes := attributes & _DOT_ARROW_ATTRIBUTES:
        raise InputError(
            f"DOT's arrow styles are not read; got {min(arrow_attributes)!r}. "
            "Write edges as ->, -- or <->."
        )
    return attributes


def _apply_attributes(parsed_graph: ParsedGraph, scope: _ParserScope, attributes: set[str]) -> None:
    """Assign the roles in `attributes` to the latest operand, unless it ends an edge."""
    roles = {_ROLE_BY_ATTRIBUTE[name] for name in attributes if name in _ROLE_BY_ATTRIBUTE}
    if not scope.is_in_chain:
        for role in roles - scope.roles:
            parsed_graph.roles.setdefault(role, set()).update(scope.previous_nodes)
    scope.roles |= roles


def _add_nodes(parsed_graph: ParsedGraph, scope: _ParserScope, nodes: set[str]) -> None:
    """Add the operand `nodes` to `scope`, with the edges of any pending symbol."""
    scope.is_in_chain = scope.pending_symbol is not None
    if scope.pending_symbol:
        if len(parsed_graph.edges) + len(scope.previous_nodes) * len(nodes) > MAX_EDGE_COUNT:
            raise TooLargeError(f"The graph text is over the limit of {MAX_EDGE_COUNT:,} edges.")
        marks = _MARKS_BY_SYMBOL[scope.pending_symbol]
        parsed_graph.edges.extend((a, b, *marks) for a in scope.previous_nodes for b in nodes)
    scope.members |= nodes
    scope.previous_nodes, scope.pending_symbol, scope.roles = nodes, None, set()


def _create_syntax_error(text: str, token: re.Match[str]) -> InputError:
    offset = token.start()
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return InputError(
        f"Unexpected {token[0][:20]!r} in the graph text at line {line}, column {column}. "
        "Write edges as A -> B or A -- B, and put unusual names in double quotes."
    )


def _unquote_name(name: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", name[1:-1]) if name[0] == '"' else name


def quote_name(name: str) -> str:
    """Return `name` as dagitty text, in double quotes if necessary."""
    if re.fullmatch(_UNQUOTED_NAME, name, re.ASCII) and name not in _KEYWORDS:
        return name
    # dagitty reads a single backslash literally, so only the ambiguous ones are escaped.
    escaped_name = re.sub(r'"|\\(?=["\\]|\Z)', r"\\\g<0>", name)
    return f'"{escaped_name}"'


def format_statements(
    isolated_nodes: Iterable[str], edges: Iterable[MarkedEdge], roles: Mapping[str, Collection[str]]
) -> list[str]:
    """Return the dagitty statements of a graph, one per node or edge."""
    nodes_with_roles = {node for nodes in roles.values() for node in nodes}
    lines = [quote_name(node) for node in isolated_nodes if node not in nodes_with_roles]
    for node in sorted(nodes_with_roles):
        role_list = ",".join(role for role in _ROLES if node in roles.get(role, ()))
        lines.append(f"{quote_name(node)} [{role_list}]")
    lines += [
        f"{quote_name(a)} {EDGE_SYMBOLS[mark_at_a, mark_at_b]} {quote_name(b)}"
        for a, b, mark_at_a, mark_at_b in edges
    ]
    return lines
