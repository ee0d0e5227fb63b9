import io
import itertools
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import equiclass as eq
from equiclass.simulate import random_dag, simulate
from equiclass.views.graphviz import render_scene
from equiclass.views.scene import build_caption, stack_scenes
from equiclass.views.styles import EDGE_STYLES, build_cell_shapes

SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"
SPECIAL_NAMES = ["<script>", 'a"b', "体重", "\\N", "a&amp;b", "<b>x</b>", "x -> y"]


def draw_svg_tree(subject, **options):
    return ElementTree.fromstring(eq.draw(subject, **options).svg)


def get_texts(root):
    return [element.text for element in root.iter(f"{SVG_NAMESPACE}text")]


def find_groups(root, attribute):
    return [group for group in root.iter(f"{SVG_NAMESPACE}g") if attribute in group.attrib]


def get_edge_kinds(root):
    return {
        group.find(f"{SVG_NAMESPACE}title").text.split(":")[0]: group.get("data-kind")
        for group in find_groups(root, "data-edge")
    }


def parse_path_points(path):
    coordinates = path.get("d").translate(str.maketrans("MCLZ", "    ")).split()
    return np.array(coordinates, float).view(complex)


@pytest.mark.parametrize("view", ["graph", "matrix"])
def test_draw_styles_edges_by_evidence_source(view):
    equivalence_class = eq.EquivalenceClass.of(
        "A -> C <- B; C -> D; E -> F; G -> H; I -> J; K -> L",
        interventions=[["E"]],
        varying=["G"],
        knowledge={"required": [("I", "J")]},
    )
    root = draw_svg_tree(equivalence_class, view=view)
    assert get_edge_kinds(root) == {
        "A → C": "v-structure",
        "B → C": "v-structure",
        "C → D": "independences",
        "E → F": "experiment",
        "G → H": "groups",
        "I → J": "knowledge",
        "K — L": "reversible",
    }
    meanings = {EDGE_STYLES[kind].meaning for kind in get_edge_kinds(root).values()}
    assert meanings | {"A class of 2 DAGs"} <= set(get_texts(root))


def test_edge_styles_differ_without_colour():
    cooccurring_kinds = [
        "v-structure",
        "independences",
        "experiment",
        "groups",
        "knowledge",
        "given",
    ]
    cooccurring_kinds += ["unearned", "reversible"]
    monochrome_styles = [
        EDGE_STYLES[kind]._replace(meaning="", colour="#000000") for kind in cooccurring_kinds
    ]
    for first_style, second_style in itertools.combinations(monochrome_styles, 2):
        assert first_style != second_style
        assert build_cell_shapes(0j, first_style, False) != build_cell_shapes(
            0j, second_style, False
        )


@pytest.mark.parametrize("seed", range(10))
def test_draw_puts_arrowheads_only_at_directed_edge_heads(seed):
    equivalence_class = eq.EquivalenceClass.of(random_dag(14, 2.5, seed))
    root, nodes = draw_svg_tree(equivalence_class), equivalence_class.graph.nodes
    boxes = {
        nodes[int(group.get("data-node"))]: parse_path_points(group.find(f"{SVG_NAMESPACE}path"))
        for group in find_groups(root, "data-node")
    }
    assert set(boxes) == set(nodes)

    def touches_node(point, node):
        x, y = boxes[node].real, boxes[node].imag
        return x.min() - 3 < point.real < x.max() + 3 and y.min() - 3 < point.imag < y.max() + 3

    directed_edges, undirected_edges = set(), set()
    for group in find_groups(root, "data-edge"):
        endpoints = tuple(nodes[int(index)] for index in group.get("data-edge").split("-"))
        _, line, *head = map(parse_path_points, group.findall(f"{SVG_NAMESPACE}path"))
        assert any(touches_node(line[0], node) for node in endpoints)
        if not head:
            undirected_edges.add(endpoints)
            continue
        (effect,) = [
            node for node in endpoints if any(touches_node(point, node) for point in head[0])
        ]
        directed_edges.add(endpoints if effect == endpoints[1] else endpoints[::-1])
    assert (directed_edges, undirected_edges) == (
        equivalence_class.graph.directed,
        equivalence_class.graph.undirected,
    )


def test_matrix_view_maps_cause_to_row_and_effect_to_column():
    dag = random_dag(90, 4)
    root = draw_svg_tree(dag)
    circles = {
        dag.nodes[int(group.get("data-node"))]: group.find(f"{SVG_NAMESPACE}circle")
        for group in find_groups(root, "data-node")
    }
    row = {round(float(circle.get("cy"))): node for node, circle in circles.items()}
    column = {round(float(circle.get("cx")), 1): node for node, circle in circles.items()}
    cells = [
        parse_path_points(group.find(f"{SVG_NAMESPACE}path")).mean()
        for group in find_groups(root, "data-edge")
    ]
    decoded_edges = {(row[round(cell.imag)], column[round(cell.real, 1)]) for cell in cells}
    assert decoded_edges == dag.directed


@pytest.mark.parametrize("view", ["graph", "matrix"])
def test_draw_escapes_node_names(view):
    root = draw_svg_tree(
        eq.Graph([*SPECIAL_NAMES, "a\0\ud800"], list(itertools.pairwise(SPECIAL_NAMES))), view=view
    )
    assert set(SPECIAL_NAMES) <= set(get_texts(root))
    tags = {element.tag.removeprefix(SVG_NAMESPACE) for element in root.iter()}
    assert tags <= {"svg", "g", "title", "path", "text", "circle"}


def test_draw_renders_pag_marks():
    root = draw_svg_tree("A @-> B <-> C; C -> D @-@ E; C <-> D")
    assert set(get_edge_kinds(root)) == {"A o→ B", "B ↔ C", "C → D", "C ↔ D", "D o—o E"}
    assert (
        len(
            {
                group.find(f"{SVG_NAMESPACE}path").get("d")
                for group in find_groups(root, "data-edge")
            }
        )
        == 5
    )


def test_draw_neighbourhood_preserves_edge_kinds():
    equivalence_class = eq.EquivalenceClass.of("A -> C <- B; C -> D -> E -> F")
    assert get_edge_kinds(draw_svg_tree(equivalence_class, around="E")) == {
        "D → E": "independences",
        "E → F": "independences",
    }
    assert (
        len(find_groups(draw_svg_tree(equivalence_class, around=["F"], steps=3), "data-node")) == 4
    )


def test_draw_bounds_svg_size_for_large_graph():
    dag = random_dag(20_000, 4)
    svg = eq.draw(dag).svg
    assert len(svg) < 300_000
    assert f"{len(dag.directed):,} edges" in svg
    with pytest.raises(eq.TooLargeError, match="around one variable"):
        eq.draw(dag, view="graph")


def test_draw_writes_png_pdf_and_svg(tmp_path):
    equivalence_class = eq.EquivalenceClass.of(
        eq.Graph(
            SPECIAL_NAMES,
            [(SPECIAL_NAMES[0], SPECIAL_NAMES[2]), (SPECIAL_NAMES[1], SPECIAL_NAMES[2])],
        )
    )
    for name in ("a.png", "a.PDF", "a.svg"):
        picture = eq.draw(equivalence_class, tmp_path / name)
    assert (tmp_path / "a.svg").read_text("utf-8") == picture.svg
    assert (tmp_path / "a.PDF").read_bytes().startswith(b"%PDF")
    image = Image.open(io.BytesIO((tmp_path / "a.png").read_bytes())).convert("RGB")
    root = ElementTree.fromstring(picture.svg)
    aspect_ratio = float(root.get("width")) / float(root.get("height"))
    assert image.width / image.height == pytest.approx(aspect_ratio, rel=0.05)
    assert (np.array(image) == (0x1A, 0x5F, 0xA8)).all(axis=2).sum() > 200


@pytest.mark.parametrize(
    "name", ["a\\b\\N", "end\\", "\\\\\\", 'say \\"hi\\"', "a&amp;b", "<b>é</b>"]
)
def test_render_scene_preserves_special_characters(name):
    svg = render_scene(stack_scenes([build_caption(name), build_caption("after")]), "svg")
    assert [text.strip() for text in get_texts(ElementTree.fromstring(svg))] == [name, "after"]


def test_repr_svg_renders_graphs_classes_and_results():
    dag = eq.Graph.parse("A -> B <- C")
    result = eq.discover(simulate(dag, 2000).data)
    for subject in (dag, eq.EquivalenceClass.of(dag), result, eq.draw(dag)):
        assert set(get_edge_kinds(ElementTree.fromstring(subject._repr_svg_()))) in (
            {"A → B", "C → B"},
            {"A → B (100%)", "C → B (100%)"},
        )
    assert get_texts(draw_svg_tree(eq.Graph("AB"))) == ["A", "B"]
    assert get_texts(draw_svg_tree(eq.Graph([]))) == []


def test_draw_is_thread_safe():
    dags = [random_dag(12, 3, seed) for seed in range(100, 140)]
    with ThreadPoolExecutor(4) as executor:
        svgs = list(executor.map(lambda dag: eq.draw(dag).svg, dags))
    assert svgs == [eq.draw(dag).svg for dag in dags]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.jpg", {}, "must end in .svg, .png or .pdf"),
        ("a.svg", {"around": "Rian"}, "Did you mean 'Rain'"),
        ("a.svg", {"view": "matrx"}, "Did you mean 'matrix'"),
        ("a.svg", {"steps": -1}, "steps must be at least 0"),
    ],
)
def test_draw_preserves_existing_file_on_invalid_input(tmp_path, name, options, message):
    (tmp_path / name).write_text("mine")
    with pytest.raises(eq.InputError, match=message):
        eq.draw("Rain -> Soil", tmp_path / name, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
