"""The Jinja environment and page rendering shared by the report and the lab.

Templates autoescape all text, and each page carries a Content Security Policy that blocks external
resources.
"""

import base64
import hashlib
import math
from collections.abc import Callable
from functools import cache

import msgspec
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from equiclass.designs.summaries import DirectionTest
from equiclass.effects.impulse_response import ImpulseResponse
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.equivalence.size_format import format_class_size
from equiclass.errors import format_list
from equiclass.messages import Message
from equiclass.views.impulse_response import build_response_scene
from equiclass.views.pictures import GraphDrawing
from equiclass.views.random_intercepts import build_intercept_scene, format_intercept_title
from equiclass.views.report_plots import format_response_verdict
from equiclass.views.scene import Scene, render_svg, sanitize_xml_text
from equiclass.views.styles import EDGE_STYLES, build_legend
from equiclass.views.text import (
    describe_class_size,
    format_count,
    format_number,
    format_percent,
    has_one_member,
)
from equiclass.views.time_series import format_response_title

_STAGE_LABELS = {
    "independences": "independences alone",
    "experiment": "with experiments",
    "groups": "with groups",
    "time": "with lagged causes",
    "knowledge": "with prior knowledge",
    "given": "with the given arrows",
}


@cache
def get_template_environment(
    package: str = "equiclass.views", respell: Callable[[str], str] = str
) -> Environment:
    """Return the cached Jinja environment for templates in `package` or `equiclass.views`.

    `respell` rewrites the Python options in every string that a template prints.
    """

    def finalize_value(value: object) -> object:
        if isinstance(value, str | Message) and not isinstance(value, Markup):
            return sanitize_xml_text(respell(str(value)))
        return value

    def format_option(snippet: str) -> Markup:
        reference = f"`{snippet}`"
        spelling = respell(reference)
        return _escape_verbatim(snippet if spelling == reference else spelling)

    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("equiclass.views")]),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=finalize_value,
    )
    environment.filters.update(
        render_svg=_render_inline_svg,
        render_intercept_plot=_render_intercept_plot,
        render_response_plot=_render_response_plot,
        format_response_title=format_response_title,
        format_option=format_option,
        escape_verbatim=_escape_verbatim,
        compute_p_value_bar=_compute_p_value_bar,
        format_number=_typeset_number,
        format_percent=format_percent,
        format_count=format_count,
        format_list=format_list,
        format_class_size=format_class_size,
    )
    environment.globals.update(
        build_legend_entries=_build_legend_entries,
        list_class_size_stages=_list_class_size_stages,
        describe_class_size=describe_class_size,
        format_response_verdict=format_response_verdict,
        has_one_member=has_one_member,
        edge_styles=EDGE_STYLES,
    )
    return environment


def render_page(
    environment: Environment, template_name: str, script_names: list[str], **context: object
) -> str:
    """Render the template `template_name` with `context`, inlining `script_names`.

    The page's Content Security Policy allows only those scripts, by SHA-256 hash, and requests only
    to its own origin.
    """
    script = "\n".join(
        environment.get_template(script_name).render() for script_name in script_names
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
    return environment.get_template(template_name).render(
        script=Markup(script), policy=policy, **context
    )


def _escape_verbatim(text: str) -> Markup:
    """HTML-escape `text` without sanitizing it, for values that are copied or posted back."""
    return escape(text.encode(errors="replace").decode())


def _render_inline_svg(scene: Scene, description: str) -> Markup:
    return Markup(render_svg(scene, description))


def _render_intercept_plot(tests: list[DirectionTest]) -> Markup:
    records = msgspec.to_builtins(tests)
    return _render_inline_svg(build_intercept_scene(records), format_intercept_title(records))


def _render_response_plot(response: ImpulseResponse) -> Markup:
    return _render_inline_svg(build_response_scene(response), format_response_title(response))


def _typeset_number(value: float, interval_width: float = 0.0) -> str:
    """Return `format_number(value, interval_width)` with a Unicode minus sign."""
    text = format_number(value, interval_width)
    return f"\N{MINUS SIGN}{text[1:]}" if text[0] == "-" else text


def _compute_p_value_bar(p_value: float) -> float:
    """Return a bar length on a log scale, from 0 at `p_value` 1 to 100 at 1e-10 or below."""
    return round(abs(10 * math.log10(max(p_value, 1e-10))), 1)


def _build_legend_entries(drawing: GraphDrawing) -> list[Scene]:
    return [
        build_legend([kind], 0, drawing.view == "matrix")
        for kind in EDGE_STYLES
        if kind in drawing.kinds
    ]


def _list_class_size_stages(equivalence_class: EquivalenceClass) -> list[tuple[str, str]]:
    """Return (class size, label) after each evidence source is added in turn."""
    sources = dict.fromkeys(["independences", *equivalence_class.sources])
    return [
        (describe_class_size(equivalence_class.after(source)), _STAGE_LABELS[source])
        for source in sources
    ]
