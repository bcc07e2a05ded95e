"""The declared dependencies, and the files that `pip install` installs."""

import ast
import os
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PACKAGES = {"analytics", "stations", "qcportal"}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
FETCH_STATIC_FILES_SCRIPT = """
import django; django.setup()
import qcportal, re
from django.test import Client
print(qcportal.__file__)
client = Client(SERVER_NAME="localhost")
for path in re.findall(r'"(/static/[^"]+)"', client.get("/login/").text):
    print(path, client.get(path).status_code)
"""


def iterate_imported_modules():
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_imported_libraries_are_declared_dependencies():
    declared = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]}
    providers = packages_distributions()
    libraries = set(iterate_imported_modules()) - sys.stdlib_module_names - PACKAGES
    assert not {
        module
        for module in libraries
        if declared.isdisjoint(map(canonicalize_name, providers[module]))
    }


def test_dependency_pins_are_within_declared_ranges():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    specifications = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["test"]
    for requirement in map(Requirement, specifications):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_installed_package_serves_templates_and_static_files(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--no-build-isolation", "--target", tmp_path, ROOT], check=True)
    run_options = {
        "cwd": tmp_path,
        "env": {**os.environ, "PYTHONPATH": str(tmp_path)},
        "text": True,
    }
    assert "serve" in subprocess.check_output(
        [tmp_path / "bin" / "qcportal", "--help"], **run_options
    )
    package_path, *status_lines = subprocess.check_output(
        [sys.executable, "-c", FETCH_STATIC_FILES_SCRIPT], **run_options
    ).splitlines()
    assert Path(package_path).is_relative_to(tmp_path)
    assert any(line.startswith("/static/qcportal/") for line in status_lines)
    assert all(line.endswith(" 200") for line in status_lines)
