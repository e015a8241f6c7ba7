"""Rendering an HTML page from `templates/`, with all text escaped."""

import base64
from typing import Any

import jinja2

from semibench.analysis.text_tables import TextTable, number


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("semibench.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = {"number": number, "base64": lambda b: base64.b64encode(b).decode()}
    environment.filters.update(filters)
    environment.tests["table"] = lambda item: isinstance(item, TextTable)
    return environment.get_template(f"{template}.html.jinja").render(values)
