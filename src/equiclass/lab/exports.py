"""The workbench's downloads, and the command and the code that reproduce a step."""

import csv
import io
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from equiclass.equivalence.knowledge import Knowledge
from equiclass.formats.command_line import (
    build_knowledge_arguments,
    format_name_list,
    format_shell_command,
)
from equiclass.lab.estimand_form import EstimandCall
from equiclass.lab.own_graph import select_check_options
from equiclass.lab.workbench import WorkbenchStep
from equiclass.views.report import render_report

_KNOWLEDGE_FILE, _TARGETS_FILE = "knowledge.json", "targets.csv"
_SAVED_RESULT_FILE = "workbench-result.json"
_COMMANDS_BY_METHOD = {
    "effect": "effect",
    "estimate_dose_response": "effect",
    "estimate_mediation": "mediation",
    "estimate_joint_effect": "joint",
}


def list_required_files(step: WorkbenchStep) -> list[str]:
    """Return the downloads that the command of `step` reads, as no option has their content."""
    is_required = {
        _KNOWLEDGE_FILE: "unlinked_tiers" in step.options.get("knowledge", {}),
        _TARGETS_FILE: "targets" in step.options,
    }
    return [name for name in is_required if is_required[name]]


def format_command(step: WorkbenchStep) -> str | None:
    """Return the shell command that reproduces `step`, with its effect if that was estimated.

    Return None if an ordered level has a character that the command line's syntax reserves.
    """
    types = step.options.get("types", {}).values()
    if any({"<", "="} & set("".join(levels)) for levels in types if isinstance(levels, list)):
        return None
    path = f"./{step.file.name}" if step.file.name.startswith("-") else step.file.name
    search = ["equiclass", "discover", path, *_build_arguments(step.options)]
    commands, (_, call, value, _) = [search], step.estimation
    if call and value is not None and call.method in ("effect", "response") and not call.options:
        search += ["--effect", format_name_list([call.cause, call.outcome])]
    elif call and value is not None:
        search += ["--save", _SAVED_RESULT_FILE]
        commands.append(_build_effect_command(call, path))
    if step.check:
        options = _build_arguments(
            {"graph": step.spec.own_graph, **select_check_options(step.options)}
        )
        commands.append(["equiclass", "check", path, *options])
    return "\n".join(map(format_shell_command, commands))


def _build_effect_command(call: EstimandCall, data_path: str) -> list[str]:
    """Return the command that makes `call` on the saved result."""
    command, names = _COMMANDS_BY_METHOD[call.method], [call.cause, call.outcome]
    arguments = _build_arguments({"data": data_path, **call.options})
    if call.method == "estimate_dose_response":
        arguments.append("--curve")
    elif call.method == "estimate_joint_effect":
        names = [call.outcome]
        for cause, values in call.cause.items():
            arguments += ["--set", f"{cause}={format_name_list(values)}"]
    return ["equiclass", command, *arguments, "--", _SAVED_RESULT_FILE, *names]


def _build_arguments(options: Mapping[str, Any]) -> list[str]:
    """Return the command-line arguments for the keyword arguments `options`."""
    arguments = []
    for name, value in options.items():
        match name, value:
            case "knowledge", {"unlinked_tiers": _}:
                arguments += ["--knowledge", _KNOWLEDGE_FILE]
            case "knowledge", _:
                arguments += build_knowledge_arguments(Knowledge.from_value(value))
            case "targets", _:
                arguments += ["--targets", _TARGETS_FILE]
            case "survival", _:
                arguments += ["--survival", format_name_list(map("=".join, value.items()))]
            case "types", _:
                types = {n: "<".join(t) if isinstance(t, list) else t for n, t in value.items()}
                arguments += ["--type", format_name_list(f"{n}={t}" for n, t in types.items())]
            case _, True:
                arguments.append(f"--{name.replace('_', '-')}")
            case _, list() | tuple():
                arguments += [f"--{name}", format_name_list(map(str, value))]
            case _:
                arguments += [f"--{name}", str(value)]
    return arguments


def format_python_code(step: WorkbenchStep) -> str:
    """Return the Python code that reproduces `step`, with its effect if that was estimated."""
    lines = [
        "import equiclass as eq",
        f"result = {_format_call('eq.discover', step.options, step.file.name)}",
    ]
    _, call, value, _ = step.estimation
    if call and value is not None:
        lines.append(_format_call(f"result.{call.method}", call.options, call.cause, call.outcome))
    if step.check:
        options, text = select_check_options(step.options), step.spec.own_graph
        lines.append(f"check = {_format_call('eq.check_graph', options, text, step.file.name)}")
    return "\n".join(lines)


def _format_call(function: str, options: Mapping[str, Any], *arguments: object) -> str:
    keywords = (f"{name}={value!r}" for name, value in options.items())
    return f"{function}({', '.join([*map(repr, arguments), *keywords])})"


def _export_report(step: WorkbenchStep) -> str:
    result, call, value, error_message = step.estimation
    pairs = [(call.cause, call.outcome)] if call and value and call.method == "response" else None
    return render_report(result, effects=pairs, refusals=[error_message] if error_message else ())


def _export_result(step: WorkbenchStep) -> str:
    with TemporaryDirectory(prefix="equiclass-") as directory:
        step.estimation.result.save(path := Path(directory, "result.json"))
        return path.read_text("utf-8")


def _export_knowledge(step: WorkbenchStep) -> str:
    return json.dumps(step.options.get("knowledge", {}), indent=2) + "\n"


def _export_targets(step: WorkbenchStep) -> str:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["experiment", "target"])
    for label, names in step.options.get("targets", {}).items():
        # Quotes keep a name such as "a, b" or "none" from being read as a list.
        writer.writerow([label, ",".join('"' + name.replace('"', '""') + '"' for name in names)])
    return text.getvalue()


DOWNLOADS: dict[str, tuple[str, Callable[[WorkbenchStep], str]]] = {
    "report.html": ("text/html", _export_report),
    "result.json": ("application/json", _export_result),
    _KNOWLEDGE_FILE: ("application/json", _export_knowledge),
    _TARGETS_FILE: ("text/csv", _export_targets),
}
"""The media type of each download and the function that returns its text, by file name."""
