"""The `semibench` command. Its modules import lazily, so that `--help` answers at once."""

import io
import sys

import typer

from semibench.cli import own_data, steps, studies
from semibench.common.errors import UserError, error_line

app = typer.Typer(
    help="Does unlabelled data help a classifier, with which algorithm, by how much, how surely?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(own_data.compare)
app.command()(own_data.predict)
app.command()(studies.run)
app.command()(studies.plan)
app.command()(studies.status)
app.command()(studies.rank)
app.command("list")(studies.list_catalogue)
for step in steps.STEPS:
    app.command(rich_help_panel="Steps that the workflow runs")(step)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="semibench")
    except (UserError, OSError) as error:
        sys.exit(error_line(error))
