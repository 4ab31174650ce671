"""The dependencies and their pins, the site's navigation, and output in a legacy encoding."""

import ast
import io
import sys
import tomllib
from contextlib import redirect_stdout
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import start
from oddsmith import strategies
from oddsmith.backtest import run
from oddsmith.data_loaders import load
from oddsmith.paper import signals


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_print_keeps_minus_sign_in_legacy_encoding(encoding):
    data = load("simulated", n_markets=300, end="2024-06-01")
    lost = run(strategies.get("momentum"), data)
    modelled = run(strategies.get("ridge"), data)
    pipe = io.TextIOWrapper(io.BytesIO(), encoding)
    with redirect_stdout(pipe):
        print(lost, modelled, modelled.forecasts, data, lost.plot())
        print(lost.explain(lost.markets["market_id"][0]), signals(strategies.get("momentum"), data))
    pipe.seek(0)
    assert lost.pnl < 0
    assert f"-${-lost.pnl:,.2f}" in pipe.read()


PROJECT = tomllib.loads((start.ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def parse_specifiers(requirements):
    return {canonicalize_name(item.name): item.specifier for item in map(Requirement, requirements)}


DEPENDENCIES = parse_specifiers(PROJECT["dependencies"])


@pytest.mark.parametrize(("name", "version"), [("arch", "8.0.0"), ("statsmodels", "0.14.4")])
def test_dependencies_exclude_versions_with_wrong_results(name, version):
    assert version not in DEPENDENCIES[name]


@pytest.mark.parametrize("extra", [None, *PROJECT["optional-dependencies"]])
def test_constraints_pin_each_requirement_within_its_bounds(extra):
    lines = (start.ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = parse_specifiers(line for line in lines if not line.startswith("#"))
    requirements = PROJECT["optional-dependencies"][extra] if extra else PROJECT["dependencies"]
    for name, specifier in parse_specifiers(requirements).items():
        (pin,) = pins[name]
        assert pin.version in specifier, name


def test_dependencies_include_each_imported_library():
    imported = set()
    for file in (start.ROOT / "oddsmith").rglob("*.py"):
        if "template" not in file.parts:
            for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Import):
                    imported |= {alias.name.partition(".")[0] for alias in node.names}
                elif isinstance(node, ast.ImportFrom):
                    imported.add(node.module.partition(".")[0])
    # Dask is an extra, and its absence has a message of its own.
    libraries = imported - sys.stdlib_module_names - {"oddsmith", "distributed"}
    providers = packages_distributions()
    missing = [
        name
        for name in libraries
        if not DEPENDENCIES.keys() & map(canonicalize_name, providers[name])
    ]
    assert "httpx2" in libraries
    assert missing == []


def test_site_navigation_lists_each_page():
    # Zensical's strict mode checks links and anchors, but not the navigation.
    config = tomllib.loads((start.ROOT / "zensical.toml").read_text(encoding="utf-8"))
    listed_pages = set()
    for entry in config["project"]["nav"]:
        listed_pages.update(*([[entry]] if isinstance(entry, str) else entry.values()))
    docs = start.ROOT / "docs"
    pages = [*docs.glob("*.md"), *docs.glob("reference/*.md")]
    assert listed_pages == {page.relative_to(docs).as_posix() for page in pages}
