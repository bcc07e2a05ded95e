"""Modules that each process must not import, so that it starts quickly and forks safely."""

import subprocess
import sys

import pytest

ML_LIBRARIES = {"torch", "lightgbm"}
WEB_SCRIPT = "import qcportal.wsgi"
WORKER_SCRIPT = "from qcportal.celery import app; app.loader.import_default_modules()"
HELP_SCRIPT = "from qcportal.cli.app import app; app(['import', '--help'], standalone_mode=False)"


@pytest.mark.parametrize(
    ("code", "required_module", "forbidden_modules"),
    [
        pytest.param(WEB_SCRIPT, "dash", ML_LIBRARIES, id="the web server"),
        pytest.param(
            WORKER_SCRIPT, "stations.tasks", ML_LIBRARIES | {"dash"}, id="a worker before it forks"
        ),
        pytest.param(HELP_SCRIPT, "typer", {"django", "numpy", "pandas", "pyarrow"}, id="the help"),
    ],
)
def test_process_does_not_import_heavy_libraries(code, required_module, forbidden_modules):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded_modules = set(subprocess.check_output(command, text=True).splitlines()[-1].split())
    assert required_module in loaded_modules
    assert not loaded_modules & forbidden_modules
