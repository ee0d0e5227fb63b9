"""Generate docs/api.md from the docstrings of the public API. Run it with `python run.py docs`.

The public API is every name that `PUBLIC_MODULES` export, the members of those classes whose names
have no leading underscore, and every equiclass class that they return or hold, recursively. A
member or class whose docstring contains `INTERNAL_MARKER` is internal to the package.
"""

import inspect
import re
import sys
import textwrap
import typing
from annotationlib import Format, get_annotations
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

API_PAGE = Path(__file__).with_name("api.md")
PUBLIC_MODULES = ("equiclass", "equiclass.simulate", "equiclass.formats", "equiclass.sklearn")
RETURNED_CLASSES = "Returned classes"
INTERNAL_MARKER = ":meta private:"
FIELD_SECTIONS = ("Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns")
INTRODUCTION = """\
# API reference

`python run.py docs` generates this page from the docstrings, which `help()` also shows. The
examples assume `import equiclass as eq`. The [reference](reference.md) describes the command line.
"""


class ApiEntry(NamedTuple):
    """A public function, class, method or property, and the section of the page that lists it."""

    section: str
    name: str
    definition: typing.Any
    is_property: bool = False


def iter_annotation_parts(annotation: object) -> Iterator[object]:
    """Yield `annotation` and, recursively, its type arguments and the values of its aliases."""
    yield annotation
    if isinstance(annotation, typing.TypeAliasType):
        yield from iter_annotation_parts(annotation.__value__)
    for argument in annotation if isinstance(annotation, list) else typing.get_args(annotation):
        yield from iter_annotation_parts(argument)


def get_type_annotations(definition: typing.Any) -> dict[str, object]:
    """Return the annotations of `definition`; a name that is not imported stays a `ForwardRef`."""
    definition = inspect.unwrap(definition)
    namespace = vars(sys.modules[definition.__module__])
    return {
        name: typing.ForwardRef(value).evaluate(globals=namespace, format=Format.FORWARDREF)
        if isinstance(value, str)
        else value
        for name, value in get_annotations(definition, format=Format.FORWARDREF).items()
    }


def get_parameters(definition: typing.Any) -> list[inspect.Parameter]:
    """Return the parameters that a caller passes to the function or class `definition`."""
    signature = inspect.signature(definition, annotation_format=Format.FORWARDREF)
    return [value for name, value in signature.parameters.items() if name not in ("self", "cls")]


def parse_sections(definition: object) -> dict[str, str]:
    """Return the sections of a NumPy-style docstring by title; the summary has the title ""."""
    parts = re.split(
        r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(definition.__doc__ or ""), flags=re.M
    )
    return dict(zip(["", *parts[1::2]], (part.strip("\n") for part in parts[::2])))


def parse_fields(section: str) -> list[tuple[str, str]]:
    """Return the (header, description) of each field in a section such as Parameters."""
    fields = re.findall(r"^(\S.*)((?:\n(?: .*)?$)*)", section.replace("\\\n", ""), flags=re.M)
    return [(" ".join(header.split()), " ".join(text.split())) for header, text in fields]


def _is_package_class(value: object) -> bool:
    return inspect.isclass(value) and value.__module__.startswith("equiclass.")


def _is_internal(definition: object) -> bool:
    return INTERNAL_MARKER in (definition.__doc__ or "")


def _iter_members(entry: ApiEntry) -> Iterator[ApiEntry]:
    """Yield the public methods and properties of a class, including those that it inherits."""
    members = {}
    for base in filter(_is_package_class, reversed(entry.definition.__mro__)):
        members |= vars(base)
    for name, member in sorted(members.items()):
        match member:
            case property(fget=function) | cached_property(func=function):
                is_property = True
            case classmethod(__func__=function) | staticmethod(__func__=function):
                is_property = False
            case _:
                function, is_property = member, False
        if inspect.isfunction(function) and name[0] != "_" and not _is_internal(function):
            yield ApiEntry(entry.section, f"{entry.name}.{name}", function, is_property)


def _iter_returned_classes(entry: ApiEntry) -> Iterator[type]:
    """Yield the equiclass classes that a function returns, or that a class has as attributes."""
    annotations = get_type_annotations(entry.definition)
    names = ["return"]
    if inspect.isclass(entry.definition):
        for base in filter(_is_package_class, entry.definition.__mro__[1:]):
            annotations = get_type_annotations(base) | annotations
        fields = parse_fields(parse_sections(entry.definition).get("Attributes", ""))
        names = [name for header, _ in fields for name in header.split(" : ")[0].split(", ")]
    for name in names:
        yield from filter(_is_package_class, iter_annotation_parts(annotations.get(name)))


def collect_public_api() -> list[ApiEntry]:
    """Return every entry of the public API, with each class followed by its members."""
    roots: dict[object, ApiEntry] = {}
    for module in map(import_module, PUBLIC_MODULES):
        for name in sorted(module.__all__, key=str.casefold):
            definition = getattr(module, name)
            roots.setdefault(definition, ApiEntry(module.__name__, name, definition))
    entries = []
    queue = list(roots.values())
    for root in queue:
        members = _iter_members(root) if inspect.isclass(root.definition) else ()
        for entry in (root, *members):
            entries.append(entry)
            for returned in _iter_returned_classes(entry):
                if returned not in roots and not _is_internal(returned):
                    roots[returned] = ApiEntry(RETURNED_CLASSES, returned.__name__, returned)
                    queue.append(roots[returned])
    return entries


def _escape_markdown(text: str) -> str:
    """Escape the characters of `text`, outside code spans, that Markdown would interpret."""
    return re.sub(r"(`[^`]*`)|([*]|<(?=\w))", lambda match: match[1] or f"\\{match[2]}", text)


def _format_signature(entry: ApiEntry) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in get_parameters(entry.definition)
    ]
    signature = f"{entry.name}{inspect.Signature(parameters)}"
    return textwrap.fill(signature, 100, subsequent_indent="    ", break_on_hyphens=False)


def _format_field(header: str, description: str) -> str:
    name, _, type_text = header.partition(" : ")
    label = f"`{name}` ({type_text})" if type_text else f"`{name}`"
    return _escape_markdown(f"- {label}: {description}" if description else f"- {label}")


def _iter_entry_blocks(entry: ApiEntry) -> Iterator[str]:
    """Yield the Markdown blocks that document `entry`."""
    sections = parse_sections(entry.definition)
    yield f"{'####' if '.' in entry.name else '###'} `{entry.name}`"
    if "Parameters" in sections if inspect.isclass(entry.definition) else not entry.is_property:
        yield f"```text\n{_format_signature(entry)}\n```"
    for title, text in sections.items():
        if title:
            yield f"**{title}**"
        if title in FIELD_SECTIONS:
            yield "\n".join(_format_field(*field) for field in parse_fields(text))
        elif title == "Examples":
            yield f"```pycon\n{text}\n```"
        else:
            yield _escape_markdown(text)


def render_api_page() -> str:
    """Return the Markdown text of the API reference."""
    blocks = [INTRODUCTION.rstrip()]
    for section, section_entries in groupby(collect_public_api(), lambda entry: entry.section):
        entries = list(section_entries)
        names = sorted((entry.name for entry in entries if "." not in entry.name), key=str.casefold)
        blocks += [f"## {section}", ", ".join(f"[`{name}`](#{name.lower()})" for name in names)]
        blocks += [block for entry in entries for block in _iter_entry_blocks(entry)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    API_PAGE.write_text(render_api_page(), "utf-8", newline="\n")
