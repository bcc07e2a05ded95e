"""The Typer application. Commands are registered in the order of `qcportal --help`."""

import gc

import typer

from qcportal.cli.commands.backup import run_backup_command, run_restore_command
from qcportal.cli.commands.check import run_check_command
from qcportal.cli.commands.evaluate import run_evaluate_command
from qcportal.cli.commands.import_ import run_import_command
from qcportal.cli.commands.internal_waves import run_internal_waves_command
from qcportal.cli.commands.manage import run_manage_command
from qcportal.cli.commands.read import run_read_command
from qcportal.cli.commands.serve import run_demo_command, run_serve_command
from qcportal.cli.commands.service import run_service_command
from qcportal.cli.commands.token import run_revoke_command, run_token_command
from qcportal.cli.commands.tune import run_tune_command

# Imports allocate about a million long-lived objects, which the collector would scan repeatedly.
gc.set_threshold(100_000)

app = typer.Typer(
    help="Quality control for water and marine observing networks.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("demo")(run_demo_command)
app.command("serve")(run_serve_command)
app.command("import")(run_import_command)
app.command("token")(run_token_command)
app.command("revoke")(run_revoke_command)
app.command("backup")(run_backup_command)
app.command("restore")(run_restore_command)
app.command("service")(run_service_command)
app.command("check")(run_check_command)
app.command("read")(run_read_command)
app.command("evaluate")(run_evaluate_command)
app.command("tune")(run_tune_command)
app.command("internal-waves")(run_internal_waves_command)
app.command(
    "manage",
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False},
    add_help_option=False,
)(run_manage_command)
