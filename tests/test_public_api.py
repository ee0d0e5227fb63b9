"""Tests of the public API's docstrings, annotations and reprs, and of the page made from them."""

import ast
import doctest
import inspect
import textwrap
import typing

import numpy as np
import pytest
from generate_api import (
    API_PAGE,
    collect_public_api,
    get_parameters,
    get_type_annotations,
    iter_annotation_parts,
    parse_fields,
    parse_sections,
    render_api_page,
)

import equiclass as eq
from equiclass import simulate
from equiclass.sklearn import CausalDiscovery

MAX_REPR_LENGTH = 120
ENTRIES = collect_public_api()
FUNCTIONS = [entry for entry in ENTRIES if not inspect.isclass(entry.definition)]
# Users construct only the classes that the top-level package exports, apart from the result.
CONSTRUCTORS = [
    entry
    for entry in ENTRIES
    if inspect.isclass(entry.definition) and entry.name in set(eq.__all__) - {"Discovery"}
]
RECORDS = [
    entry for entry in ENTRIES if inspect.isclass(entry.definition) and entry not in CONSTRUCTORS
]
MAIN_NAMES = {
    *eq.__all__,
    "Discovery.effect",
    "Discovery.stability",
    "Graph.parse",
    "simulate",
} - {"Discovery", "InputError", "TooLargeError"}


def get_documented_fields(entry, title):
    """Return the type text of each name in the docstring section `title` of `entry`."""
    headers = [
        header for header, _ in parse_fields(parse_sections(entry.definition).get(title, ""))
    ]
    return {
        name.lstrip("*"): header.partition(" : ")[2]
        for header in headers
        for name in header.partition(" : ")[0].split(", ")
    }


def get_parameter_annotations(entry):
    annotations = get_type_annotations(entry.definition)
    if inspect.isclass(entry.definition):
        constructors = entry.definition.__new__, entry.definition.__init__
        for constructor in filter(inspect.isfunction, constructors):
            annotations |= get_type_annotations(constructor)
    return {value.name: annotations.get(value.name) for value in get_parameters(entry.definition)}


def has_raise_statement(definition):
    """Return whether a function, or a class's constructor, raises or calls a validator."""
    (tree,) = ast.parse(textwrap.dedent(inspect.getsource(definition))).body
    bodies = [tree]
    if isinstance(tree, ast.ClassDef):
        names = ("__new__", "__init__", "__post_init__")
        bodies = [node for node in tree.body if getattr(node, "name", None) in names]
    return any(
        isinstance(node, ast.Raise)
        or (isinstance(node, ast.Call) and "validate_" in ast.unparse(node.func))
        for body in bodies
        for node in ast.walk(body)
    )


def test_collection_follows_members_and_return_annotations():
    names = [entry.name for entry in ENTRIES]
    assert len(names) == len(set(names))
    assert {"Discovery.graph", "Graph.parse", "Effect.to_frame", "to_matrix"} <= set(names)


def test_every_entry_has_summary():
    assert [entry.name for entry in ENTRIES if not parse_sections(entry.definition)[""]] == []


def test_docstrings_list_exactly_the_parameters():
    mismatches = {
        entry.name: sorted(difference)
        for entry in FUNCTIONS + CONSTRUCTORS
        if (
            difference := get_documented_fields(entry, "Parameters").keys()
            ^ {parameter.name for parameter in get_parameters(entry.definition)}
        )
    }
    assert mismatches == {}


def test_returned_classes_document_attributes():
    missing = [
        entry.name
        for entry in RECORDS
        if any(name[0] != "_" for name in get_type_annotations(entry.definition))
        and not get_documented_fields(entry, "Attributes")
    ]
    assert missing == []


def test_docstrings_describe_return_value():
    # A property is documented as an attribute: its summary describes the value.
    missing = [
        entry.name
        for entry in FUNCTIONS
        if not entry.is_property
        and get_type_annotations(entry.definition)["return"] is not None
        and not parse_sections(entry.definition).keys() & {"Returns", "Yields"}
    ]
    assert missing == []


def test_docstrings_list_raised_exceptions():
    missing = [
        entry.name
        for entry in FUNCTIONS + CONSTRUCTORS
        if has_raise_statement(entry.definition)
        and "Raises" not in parse_sections(entry.definition)
    ]
    assert missing == []


def test_main_entries_have_examples():
    names = {entry.name for entry in ENTRIES if "Examples" in parse_sections(entry.definition)}
    assert sorted(MAIN_NAMES - names) == []


def test_no_parameter_is_untyped():
    untyped = [
        f"{entry.name}({name})"
        for entry in FUNCTIONS + CONSTRUCTORS
        for name, annotation in get_parameter_annotations(entry).items()
        if annotation is None
        or any(part is typing.Any for part in iter_annotation_parts(annotation))
    ]
    assert untyped == []


def test_choice_parameters_are_literals():
    """A parameter is a choice if its documented type is a set or its default is a word."""
    mismatches = []
    for entry in FUNCTIONS + CONSTRUCTORS:
        type_texts = get_documented_fields(entry, "Parameters")
        annotations = get_parameter_annotations(entry)
        for parameter in get_parameters(entry.definition):
            is_choice = type_texts.get(parameter.name, "").startswith("{") or (
                isinstance(parameter.default, str) and parameter.default.isalpha()
            )
            origins = map(typing.get_origin, iter_annotation_parts(annotations[parameter.name]))
            if is_choice and typing.Literal not in origins:
                mismatches.append(f"{entry.name}({parameter.name})")
    assert mismatches == []


@pytest.mark.parametrize(
    "entry",
    [entry for entry in ENTRIES if ">>>" in (entry.definition.__doc__ or "")],
    ids=lambda entry: entry.name,
)
def test_docstring_examples_run(entry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        entry.definition.__doc__, {"eq": eq}, entry.name, None, None
    )
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example).failed == 0


@pytest.fixture(scope="module")
def sample_objects():
    """Return instances of the public classes, as a user obtains them."""
    dag = eq.Graph.parse("A -> C <- B; C -> D -> E; F -> G")
    simulation = simulate.simulate(dag, 500)
    data = simulation.data | {"treated": simulation.data["A"] > 0}
    result = eq.discover(simulation.data)
    stability = result.stability(5)
    effect = eq.effect("B -> treated -> C; B -> C", data, "treated", "C")
    question, ranking = result.questions(1)[0], result.rank_causes("D")
    series = simulate.simulate_series(eq.Graph.parse("A -> B"), steps=200, lags=1)
    series_result = eq.discover(series.data, time="time", lags=1)
    grouped_data = simulate.simulate_groups(eq.Graph.parse("A -> B"), 30, 10).data
    large_dag = simulate.random_dag(60, 3, seed=0)
    equivalence_class = eq.EquivalenceClass.of(large_dag)
    plan = equivalence_class.plan()
    adjustment_sets = eq.adjustment_sets("Z -> X -> M -> Y; X <-> Y", "X", "Y")
    check = eq.check_graph("A -> C <- B; D", simulation.data, effect=("A", "C"))
    coded_outcome = np.where(np.arange(500) % 25 == 0, 999, simulation.data["C"])
    coded_effect = eq.effect("A -> C", simulation.data | {"C": coded_outcome}, "A", "C")
    return [
        coded_effect.possibilities[0].uncleaned,
        eq.discover(simulate.simulate_experiments(dag, 2).data, experiment="experiment").changes,
        *(check, check.tests[0], check.repairs[0], check.untested, check.stakes[0]),
        *(dag, large_dag, simulation, series, simulate.simulate_experiments(dag, 2, rows=50)),
        *(result, result.fit, result.data, result.checks, *result.checks, result.effects()),
        *(stability, stability.classes[0], stability.effect("A", "C")),
        *(effect, effect.possibilities[0], effect.overlap, effect.robustness),
        eq.estimate_survival_curves(
            "X -> T",
            {"X": [0, 1] * 30, "T": [7 * i % 61 + 1 for i in range(60)], "E": [1, 1, 0] * 20},
            "X",
            "T",
            survival={"T": "E"},
        ),
        eq.estimate_dose_response(dag, simulation.data, "C", "D"),
        *(question, question.answers[0], adjustment_sets, adjustment_sets.front_door),
        *(series_result.response("A", "B"), series_result.fit.lagged_links[0]),
        *(equivalence_class, plan, plan.ranking[0], eq.EquivalenceClass.of(dag).why("A", "C")),
        *(eq.AncestralClass.of(dag), eq.discover(simulation.data, hidden=True).fit),
        eq.direction(grouped_data, "A", "B", group="group"),
        eq.compare(large_dag, simulate.random_dag(60, 3, seed=1)),
        eq.Knowledge(required=large_dag.directed),
        next(iter(eq.independences(dag))),
        eq.draw(dag),
        eq.estimate_mediation(dag, simulation.data, "A", "D", ["C"]),
        *(ranking, ranking[0], CausalDiscovery(hidden=True)),
    ]


@pytest.mark.parametrize(
    "entry",
    [
        pytest.param(entry, id=entry.name)
        for entry in CONSTRUCTORS + RECORDS
        if not issubclass(entry.definition, Exception)
    ],
)
def test_repr_is_one_short_line(entry, sample_objects):
    texts = [repr(sample) for sample in sample_objects if isinstance(sample, entry.definition)]
    assert texts, f"add an instance of {entry.name} to sample_objects"
    assert [text for text in texts if "\n" in text or len(text) > MAX_REPR_LENGTH] == []


def test_api_page_is_current():
    is_current = API_PAGE.read_text("utf-8") == render_api_page()
    assert is_current, "docs/api.md is out of date; run `python run.py docs`"
