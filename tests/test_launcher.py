"""How `./run` selects a Python and maintains .venv."""

import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[1]
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
PYTHON = Path(sys.executable).resolve()
# Builds a `qcportal` command that prints its arguments, so that pip needs no package index.
BUILD_BACKEND = """
from zipfile import ZipFile

def build_editable(directory, config_settings=None, metadata_directory=None):
    files = {
        "METADATA": "Metadata-Version: 2.1\\nName: qcportal\\nVersion: 1\\n",
        "WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        "entry_points.txt": "[console_scripts]\\nqcportal = command:main\\n",
        "RECORD": "",
    }
    with ZipFile(f"{directory}/qcportal-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("command.py", "import sys\\ndef main(): print(*sys.argv[1:])")
        for name, text in files.items():
            wheel.writestr(f"qcportal-1.dist-info/{name}", text)
    return "qcportal-1-py3-none-any.whl"
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


@pytest.fixture
def launcher():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "run")))


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def write_python_wrapper(path, setup_code):
    """Write a Python executable that runs `setup_code` before the code in its last argument."""
    return write_script(path, f'for code; do :; done\nexec {PYTHON} -c "{setup_code}\n$code"')


def test_python_version_is_consistent_across_files():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == f">={PYTHON_VERSION}"
    assert (ROOT / "Dockerfile").read_text().count(f"FROM python:{PYTHON_VERSION}-slim") == 2


def test_find_python_skips_failing_shim(launcher, tmp_path, monkeypatch):
    shim = write_script(tmp_path / "shims" / f"python{PYTHON_VERSION}", "exit 127")
    working = write_python_wrapper(tmp_path / "bin" / f"python{PYTHON_VERSION}", "")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    monkeypatch.setenv("PATH", str(shim.parent))
    assert launcher.find_python() is None
    monkeypatch.setenv("PATH", f"{shim.parent}:{working.parent}")
    assert launcher.find_python() == PYTHON


@pytest.mark.parametrize("abi", ["311", f"{PYTHON_VERSION.replace('.', '')}t"])
def test_probe_rejects_other_version_and_free_threaded_build(launcher, tmp_path, abi):
    setup_code = f"import sysconfig; sysconfig.get_config_vars()['SOABI'] = 'cpython-{abi}-linux'"
    assert launcher.probe_python(write_python_wrapper(tmp_path / "python", setup_code)) is None


def test_probe_rejects_python_without_ensurepip(launcher, tmp_path):
    setup_code = "import sys; sys.modules['ensurepip'] = None"
    assert launcher.probe_python(write_python_wrapper(tmp_path / "python", setup_code)) is None


def test_conda_script_returns_cached_prefix_with_standard_library_only(launcher, tmp_path):
    prefix = tmp_path / "cached"
    prefix.mkdir()
    (prefix / "complete").touch()
    command = [PYTHON, "-I", "-S", launcher.CONDA_SCRIPT, "cached", "python"]
    output = subprocess.check_output(command, env={"QCPORTAL_CACHE": str(tmp_path)}, text=True)
    assert output == f"{prefix}\n"


def test_incompatible_venv_is_replaced_once(tmp_path, monkeypatch):
    for name in ("run", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "constraints.txt").touch()
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    (tmp_path / "backend.py").write_text(BUILD_BACKEND)
    venv = tmp_path / ".venv"
    write_script(venv / "bin" / "pip", f"# {venv}")
    write_script(venv / "bin" / "python", "exit 0")  # prints nothing, like another version's probe
    monkeypatch.setenv("PIP_NO_INDEX", "1")

    command = [sys.executable, tmp_path / "run", "check", "values.csv"]
    first_run = subprocess.run(command, capture_output=True, text=True)
    assert first_run.stdout == "check values.csv\n", first_run.stderr
    assert (venv / "bin" / "python").resolve() == PYTHON
    second_run = subprocess.run(command, capture_output=True, text=True)
    assert (second_run.stdout, second_run.stderr) == ("check values.csv\n", "")
