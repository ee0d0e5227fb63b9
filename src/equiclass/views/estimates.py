"""The JSON record and the HTML page of one effect, mediation analysis or curve."""

import json
from typing import Any

from markupsafe import Markup

from equiclass.effects.dose_response import DoseResponse
from equiclass.effects.mediation import Mediation
from equiclass.effects.output import EstimateOutput
from equiclass.effects.results import Effect
from equiclass.effects.survival_curves import SurvivalCurves
from equiclass.formats.json_values import to_json_value
from equiclass.formats.output import PathLike, check_outputs, write_text
from equiclass.storage import records
from equiclass.views.class_records import JSON_FORMAT_VERSION
from equiclass.views.records import serialize_versioned_effect
from equiclass.views.templating import get_template_environment, render_page


def serialize_estimate(estimate: EstimateOutput) -> dict[str, Any]:
    """Return the JSON record of `estimate`, from which `load_estimate` restores it."""
    record: dict[str, Any] = {"format": JSON_FORMAT_VERSION}
    match estimate:
        case Effect():
            record |= serialize_versioned_effect(estimate)
        case Mediation():
            record["mediators"] = estimate.mediators
            record["affected_confounders"] = estimate.affected_confounders
            record |= {part: serialize_versioned_effect(e) for part, e in estimate.parts.items()}
        case DoseResponse():
            record |= to_json_value(records.encode_curve(estimate))
        case SurvivalCurves():
            record |= to_json_value(records.encode_survival_curves(estimate))
    return record


def write_estimate(estimate: EstimateOutput, path: PathLike) -> None:
    """Validate `path`, then write the JSON record of `estimate` to it."""
    check_outputs([path], [])
    write_text(path, json.dumps(serialize_estimate(estimate), allow_nan=False) + "\n")


def write_estimate_report(estimate: EstimateOutput, path: PathLike) -> None:
    """Validate `path`, then write a page with the notebook output of `estimate` to it."""
    check_outputs([path], [])
    content = Markup(estimate._repr_html_())
    write_text(path, render_page(get_template_environment(), "estimate.html", [], content=content))
