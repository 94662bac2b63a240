"""An evaluation as one HTML page that loads nothing and runs nothing."""

from base64 import b64encode
from pathlib import Path

import jinja2

from facebits_trainer.evaluation import plots, tables
from facebits_trainer.evaluation.evaluating import Evaluation

_TEMPLATE = Path(__file__).with_name("report.html")


def render_report(evaluation: Evaluation) -> bytes:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    template = environment.from_string(_TEMPLATE.read_text("utf-8"))
    page = template.render(evaluation=evaluation, plots=plots, tables=tables)
    return page.encode(errors="backslashreplace")  # a file's name may be in no valid encoding
