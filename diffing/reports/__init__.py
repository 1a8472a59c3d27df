"""A plan in three forms: text for a terminal, markdown for a pull request, JSON for programs."""

from diffing.plan import Plan
from diffing.reports.as_json import as_json
from diffing.reports.as_markdown import as_markdown
from diffing.reports.as_text import as_text

FORMS = ("text", "json", "markdown")


def render(plan: Plan, form: str = "text", *, color: bool = False) -> str:
    """The whole report, ending in a newline. Only text has colour."""
    match form:
        case "text":
            return as_text(plan, color=color)
        case "json":
            return as_json(plan)
        case "markdown":
            return as_markdown(plan)
    raise ValueError(f"unknown report form {form!r}: use one of {', '.join(FORMS)}")
