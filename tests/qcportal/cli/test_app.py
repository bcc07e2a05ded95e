"""The names of commands, arguments and options are public, and independent of Python names."""

import pytest
import typer
from typer.testing import CliRunner

from qcportal.cli.app import app

COMMANDS = typer.main.get_command(app).commands
READER_OPTIONS = (
    "--station --variable --unit --timezone --dayfirst --monthfirst --decimal --sheet --column"
)
EXPECTED_PARAMETERS = {
    "demo": "--host --port",
    "serve": "--host --port",
    "import": "--network files --stations --visits --reviewed --review-from --wait --replace "
    + READER_OPTIONS,
    "token": "user --admin",
    "revoke": "USER|TOKEN",
    "backup": "to",
    "restore": "file",
    "service": "name --host --port --processes --check",
    "check": "files --out --stations --settings --history --report --bands --save-model --model "
    f"--live-from {READER_OPTIONS}",
    "read": f"file --out --flags {READER_OPTIONS}",
    "evaluate": f"files --stations --settings {READER_OPTIONS}",
    "tune": f"files --out --stations --settings --trials {READER_OPTIONS}",
    "internal-waves": f"files --out --onnx --threshold {READER_OPTIONS}",
    "manage": "arguments",
}


def list_public_names(parameter):
    if parameter.param_type_name == "argument":
        return [parameter.metavar]
    return parameter.opts + parameter.secondary_opts


def test_command_names_are_stable():
    assert [command.name for command in app.registered_commands] == list(EXPECTED_PARAMETERS)


@pytest.mark.parametrize(("command_name", "expected"), EXPECTED_PARAMETERS.items())
def test_argument_and_option_names_are_stable(command_name, expected):
    parameters = COMMANDS[command_name].params
    names = [name for parameter in parameters for name in list_public_names(parameter)]
    assert names == expected.split()


def test_service_names_are_stable():
    assert "web|worker|live|beat" in CliRunner().invoke(app, ["service", "--help"]).output
