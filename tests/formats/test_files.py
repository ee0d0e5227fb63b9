import csv
import io
import json
import random
from itertools import combinations
from typing import get_args
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pygraphviz
import pytest

import equiclass as eq
from equiclass.formats import from_matrix, graph_text, read_knowledge, to_matrix
from equiclass.formats.files import READERS, WRITERS, GraphReadFormat, GraphWriteFormat
from equiclass.graphs import dagitty
from equiclass.graphs.graph import EDGE_TYPES

SIMPLE_NAMES = ["A", "b_2", "x.y", "größe", "杉", "1", "20", "dag", "NA"]
SPECIAL_NAMES = [
    "a b",
    "=1+1",
    "'-x",
    " y",
    'q"',
    "z\\",
    "a,b",
    "a;b;c",
    "<b>&amp;",
    "[|]",
    "a\nb",
    "->",
]
PDAG_EDGE_TYPES = ["directed", "undirected"]
SUPPORTED_EDGE_TYPES = {"bnlearn": ["directed"]} | dict.fromkeys(
    ["adjacency", "pcalg-cpdag", "gadjid", "flopsearch"], PDAG_EDGE_TYPES
)
ROUND_TRIP_FORMATS = sorted(READERS.keys() & WRITERS.keys())


def generate_graph(rng, names, edge_types=tuple(EDGE_TYPES)):
    nodes, edges = rng.sample(names, rng.randint(1, 7)), {}
    for pair in combinations(nodes, 2):
        if rng.random() < 0.4:
            edges.setdefault(rng.choice(edge_types), []).append(pair)
    return eq.Graph(nodes, **edges)


@pytest.mark.parametrize("format", ROUND_TRIP_FORMATS)
def test_round_trip_preserves_names_and_isolated_nodes(format, tmp_path):
    rng, path = random.Random(0), tmp_path / "graph"
    names = SIMPLE_NAMES if format in ("tetrad", "bnlearn") else SIMPLE_NAMES + SPECIAL_NAMES
    for _ in range(150):
        graph = generate_graph(rng, names, SUPPORTED_EDGE_TYPES.get(format, tuple(EDGE_TYPES)))
        eq.write_graph(graph, path, format)
        assert eq.read_graph(path, format) == graph
        if format in ("dagitty", "tetrad", "edges", "bnlearn", "json"):
            assert eq.read_graph(path) == graph


@pytest.mark.parametrize(
    ("graph", "format", "expected_message"),
    [
        ('"a b"', "tetrad", "no space"),
        ('"a:b"', "bnlearn", "no escape"),
        ('"a "', "edges", "end in a space"),
        ("A -- B", "bnlearn", "undirected"),
        ("A <-> B", "pcalg-cpdag", "bidirected"),
        ("A <-> B; A -> B", "causal-learn", "second edge"),
    ],
)
def test_graph_text_reports_format_restriction(graph, format, expected_message):
    with pytest.raises(eq.InputError, match=expected_message):
        graph_text(eq.Graph.parse(graph), format)


@pytest.mark.parametrize(
    ("edge", "causal_learn", "cpdag", "pag", "gadjid"),
    [
        ("->", (-1, 1), (0, 1), (2, 3), (1, 0)),
        ("--", (-1, -1), (1, 1), (3, 3), (2, 2)),
        ("<->", (1, 1), None, (2, 2), None),
        ("@->", (2, 1), None, (2, 1), None),
        ("@-@", (2, 2), None, (1, 1), None),
    ],
)
def test_matrix_codes_match_convention(edge, causal_learn, cpdag, pag, gadjid):
    graph = eq.Graph.parse(f"a {edge} b")
    cells = {"causal-learn": causal_learn, "pcalg-cpdag": cpdag, "pcalg-pag": pag, "gadjid": gadjid}
    for convention, pair in cells.items():
        if pair:
            matrix = np.array([[0, pair[0]], [pair[1], 0]])
            assert (to_matrix(graph, convention) == matrix).all()
            assert (to_matrix(graph, convention, ["b", "a"]) == matrix.T).all()
            assert from_matrix(matrix, convention, ["a", "b"]) == graph


@pytest.mark.parametrize("text", ["a,b\n0,1\n0,0\n", ",a,b\nb,0,0\na,0,1\n", "a b\na 0 1\nb 0 0\n"])
def test_read_graph_requires_matrix_convention(text, tmp_path):
    assert eq.read_graph(text, "adjacency") == eq.Graph.parse("a -> b")
    assert eq.read_graph(text, "pcalg-cpdag") == eq.Graph.parse("b -> a")
    for name in ("m.csv", "m.txt"):
        (tmp_path / name).write_text(text)
        with pytest.raises(eq.InputError) as error:
            eq.read_graph(tmp_path / name)
        assert error.value.parameter == "format"


def test_read_graph_accepts_syntax_variants():
    tetrad = (
        "Graph Nodes:\nA,B,(L),D\n\nGraph Edges:\n1. A o-> B dd nl\n2. B <-- L\n\nTriples:\n<A>"
    )
    assert eq.read_graph(tetrad) == eq.Graph.parse("A @-> B <- L; D")
    assert eq.read_graph('"";"From";"To"\n1;A;B\n', "edges") == eq.Graph.parse("A -> B")
    assert eq.read_graph("3 1\n\n1 2\n", "gr") == eq.Graph.parse("1 -- 2; 3")
    assert eq.read_graph("dag G { A [exposure] A -> B }") == eq.Graph.parse("A -> B")
    with pytest.raises(eq.InputError, match="DOT"):
        eq.read_graph("digraph { A -> B [dir=none] }")


def test_graphviz_and_networkx_parse_output():
    names = SIMPLE_NAMES + [name for name in SPECIAL_NAMES if "\n" not in name]
    graph = eq.Graph(names, [("=1+1", "z\\")], [("A", 'q"')])
    dot_graph = pygraphviz.AGraph(string=graph_text(graph, "dot"))
    assert dot_graph.get_edge("A", 'q"').attr["arrowhead"] == "none"
    svg = ElementTree.fromstring(dot_graph.draw(format="svg", prog="dot"))
    assert {text.text.strip() for text in svg.findall(".//{*}text")} == {*map(str.strip, names)}
    network = nx.parse_graphml(graph_text(graph, "graphml"))
    assert eq.formats.from_networkx(network) == graph


@pytest.mark.parametrize("format", ["edges", "adjacency"])
def test_csv_output_escapes_formulas(format):
    graph = eq.Graph(["=a", "+b", "@c", "\t=d", "-e"], [("=a", "+b")])
    cells = [cell for row in csv.reader(io.StringIO(graph_text(graph, format))) for cell in row]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@\t"))]


KNOWLEDGE = "/knowledge\naddtemporal\n\n2* C D\n1 A B\n\nforbiddirect\nA B\n\nrequiredirect\nA C\n"


def test_read_knowledge_parses_tetrad_format(tmp_path):
    (tmp_path / "k.txt").write_text(KNOWLEDGE)
    assert read_knowledge(tmp_path / "k.txt") == eq.Knowledge(
        [("A", "C")], [("A", "B")], tiers=[["A", "B"], ["C", "D"]], unlinked_tiers=[1]
    )
    (tmp_path / "k.txt").write_text(KNOWLEDGE + "A B C\n")
    with pytest.raises(eq.InputError, match="Line 12"):
        read_knowledge(tmp_path / "k.txt")


def corrupt_text(rng, text):
    fragments = [*'"\\{}[]|:;,-><@o*=\n\0 19²', "null", "[]", "1e999", "\\ud800", ""]
    for _ in range(rng.randint(1, 3)):
        offset = rng.randrange(len(text) + 1)
        text = text[:offset] + rng.choice(fragments) + text[offset + rng.choice([0, 1, 5]) :]
    return text


@pytest.mark.parametrize("format", ROUND_TRIP_FORMATS)
def test_corrupted_text_gives_valid_graph_or_input_error(format):
    rng, rejected_count = random.Random(1), 0
    for _ in range(400):
        graph = generate_graph(
            rng, SIMPLE_NAMES, SUPPORTED_EDGE_TYPES.get(format, tuple(EDGE_TYPES))
        )
        try:
            parsed_graph = READERS[format](corrupt_text(rng, graph_text(graph, format)))
        except eq.InputError:
            rejected_count += 1
        else:
            assert eq.Graph.parse(str(parsed_graph)) == parsed_graph
    assert 0 < rejected_count < 400


def test_corrupted_knowledge_raises_only_input_error(tmp_path):
    rng, path, rejected_count = random.Random(2), tmp_path / "k", 0
    json_text = json.dumps({"required": [["A", "B"]], "tiers": [["A"]], "unlinked_tiers": [0]})
    for _ in range(600):
        path.write_text(corrupt_text(rng, rng.choice([KNOWLEDGE, json_text])))
        try:
            read_knowledge(path)
        except eq.InputError:
            rejected_count += 1
    assert 0 < rejected_count < 600


def test_read_graph_enforces_size_limits(monkeypatch, tmp_path):
    node_list = " ".join(f"n{i}" for i in range(3000))
    for text, format in [
        ("{" * 101 + "A" + "}" * 101, "dagitty"),
        (f"{{{node_list}}} -> {{{node_list.upper()}}}", "dagitty"),
        ("[" * 200_000, "json"),
        ("999999999 0\n", "gr"),
    ]:
        with pytest.raises(eq.TooLargeError):
            eq.read_graph(text, format)
    with (tmp_path / "huge.txt").open("w") as file:
        file.truncate(2 * dagitty.MAX_CHARACTER_COUNT)
    with pytest.raises(eq.TooLargeError, match="characters"):
        eq.read_graph(tmp_path / "huge.txt")


def test_convert_writes_formats_and_class_members(cli, tmp_path):
    assert cli("convert", "A -> B; C", "--to", "bnlearn").out == "[A][B|A][C]\n"
    assert cli("convert", "A -> B -- C", tmp_path / "g.json").status == 0
    assert "2. B --- C" in cli("convert", tmp_path / "g.json", "--to", "tetrad").out
    members = {cli("convert", "A -- B -- C", "--member", seed).out for seed in range(20)}
    assert set(map(eq.Graph.parse, members)) == set(eq.EquivalenceClass(eq.read_graph("A--B--C")))


def test_convert_error_suggests_member_option(cli):
    assert "--member" in cli("convert", "A -- B -- C", "--to", "bnlearn").err


def test_format_literals_match_readers_and_writers():
    assert set(get_args(GraphReadFormat)) == READERS.keys()
    assert set(get_args(GraphWriteFormat)) == WRITERS.keys()


@pytest.mark.parametrize(
    ("function", "parameter"),
    [(eq.read_graph, "format"), (graph_text, "format"), (to_matrix, "convention")],
)
def test_unknown_format_error_names_parameter(function, parameter):
    graph = "A -> B" if function is eq.read_graph else eq.Graph.parse("A -> B")
    with pytest.raises(eq.InputError) as error:
        function(graph, "unknown")
    assert (error.value.parameter, error.value.value) == (parameter, "unknown")


def test_read_matrix_trims_title_and_padding(tmp_path):
    path = tmp_path / "matrix.csv"
    path.write_text("My graph;;;;\n;A;B;C;\nA;0;1;0;\nB;0;0;1;\nC;0;0;0;\n")
    assert eq.read_graph(path, "adjacency") == eq.Graph.parse("A -> B -> C")
    path.write_text(",A,B\nA,0,yes\nB,0,0\n")
    with pytest.raises(eq.InputError, match="row A, 0, yes"):
        eq.read_graph(path, "adjacency")


BIF = """// a garden
network garden {
}
variable Rain { type discrete [ 2 ] { no, yes }; }
variable Wet { type discrete [ 2 ] { no, yes }; }
probability ( Rain ) { table 0.7, 0.3; }
probability ( Wet | Rain ) { (no) 0.9, 0.1; (yes) 0.2, 0.8; }
"""
WEIGHTS = ",A,B,C\nA,0,0,0\nB,0.8,0,0\nC,0,-1.3,0\n"
LEGACY_TETRAD = """Graph Nodes:
A B C

Graph Edges:
1. A --- B

Ambiguous triples (i.e. those
that may be colliders):
<A, B, C>
"""
THIRD_PARTY_CASES = [
    (BIF, None, "Rain -> Wet"),
    (WEIGHTS, "lingam", "A -> B -> C"),
    (WEIGHTS, "weights", "A <- B <- C"),
    ('"from","to"\n"A","B"\n"B","A"\n"B","D"\n', None, "A -- B -> D"),
    (LEGACY_TETRAD, None, "A -- B; C"),
    ("Graph Nodes:\na b;a;c d\n\nGraph Edges:\n1. c d --> a b dd\n", None, '"c d" -> "a b"; a'),
    ("digraph { graph [rankdir=LR]; Node [shape=box]; edge [color=gray]; A -> B }", None, "A -> B"),
    ("digraph { subgraph cluster_0 { A -> B } subgraph { C } }", None, "A -> B; C"),
    ('dag { graph [bb="0,0,1,1"] edge [pos="0,1"] A -> B }', None, "A -> B; edge"),
]


@pytest.mark.parametrize(
    ("text", "format", "expected"), THIRD_PARTY_CASES, ids=range(len(THIRD_PARTY_CASES))
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_read_graph_parses_third_party_files(text, format, expected, encoding, tmp_path):
    (tmp_path / "graph.txt").write_text(text, encoding)
    assert eq.read_graph(tmp_path / "graph.txt", format) == eq.Graph.parse(expected)


def test_corrupted_third_party_files_raise_only_input_error():
    rng, rejected_count = random.Random(3), 0
    for _ in range(1500):
        text, format, _ = rng.choice(THIRD_PARTY_CASES)
        try:
            parsed_graph = eq.read_graph(corrupt_text(rng, text) + "\n", format)
        except eq.InputError:
            rejected_count += 1
        else:
            assert eq.Graph.parse(str(parsed_graph)) == parsed_graph
    assert 0 < rejected_count < 1500


def test_weighted_matrix_error_suggests_convention():
    with pytest.raises(eq.InputError, match="lingam"):
        eq.read_graph(WEIGHTS, "adjacency")


def test_from_matrix_aligns_rows_by_label():
    frame = pd.DataFrame([[0, 0, 0], [0, 0, 0], [0, 1, 0]], list("CBA"), list("ABC"))
    assert from_matrix(frame, "adjacency") == eq.Graph.parse("A -> B; C")
    with pytest.raises(eq.InputError, match="X, Y, Z"):
        from_matrix(frame.set_axis(list("XYZ")), "adjacency")


def test_tetrad_knowledge_allows_spaces_in_names(tmp_path):
    text = "/knowledge comma\naddtemporal\n0  soil type, rain\n1  crop yield\n"
    text += "requiredirect\nrain, crop yield\n"
    (tmp_path / "k.txt").write_text(text)
    assert read_knowledge(tmp_path / "k.txt") == eq.Knowledge(
        [("rain", "crop yield")], tiers=[["soil type", "rain"], ["crop yield"]]
    )


def test_write_dagitty_warns_on_unsupported_names(cli):
    outcome = cli("convert", r'"a\b" -> Y')
    assert r'"a\b"' in outcome.out and not outcome.err
    assert "dagitty will misread 'graph'" in cli("convert", "graph -> Y").err


def test_convert_prints_no_terminal_escapes(cli):
    outcome = cli("convert", '"\x1b[2J" -> Y', "--to", "tetrad")
    assert outcome.status == 2 and "\x1b" not in outcome.out + outcome.err


@pytest.mark.parametrize("name", ["data.csv", "data.txt", "data.parquet"])
def test_cli_rejects_data_file_as_graph(cli, name, tmp_path):
    (tmp_path / name).write_text("A,B,C\n" + "1,0,1\n0,0,1\n" * 10)
    assert "equiclass discover" in cli("class", tmp_path / name).err


def test_effect_rejects_off_by_one_node_names():
    with pytest.raises(eq.InputError, match="off by one"):
        eq.effect("X1 -> X2 -> X3", np.random.default_rng(0).normal(size=(50, 3)), "X1", "X2")
