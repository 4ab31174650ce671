"""The manual's code runs and prints what it shows, and its reference is complete."""

import inspect
import pydoc
import re
from pkgutil import resolve_name

import nbformat
import pytest
from nbclient import NotebookClient

from oddsmith.backtest import Kelly, RunSettings, Strategy, run
from oddsmith.data_loaders import DataSettings, load
from oddsmith.indicators import catalogue
from tests.manual import PAGES, ROOT, refresh_output


def read_pages(pages):
    return "\n".join(page.read_text(encoding="utf-8") for page in pages)


REFERENCE = re.findall(
    r"^::: (.*)", read_pages(sorted(ROOT.glob("docs/reference/*.md"))), re.MULTILINE
)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_page_output_and_links_are_current(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    assert refresh_output(text) == text, "If the change is intended, run python -m tests.manual."
    prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
    for link in re.findall(r"\]\((?!http)([^)#]+)", prose):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize(
    "package", [path.parent.name for path in sorted(ROOT.glob("oddsmith/*/__init__.py"))]
)
def test_package_exports_what_reference_documents(package):
    prefix = f"oddsmith.{package}."
    documented = {path.removeprefix(prefix) for path in REFERENCE if path.startswith(prefix)}
    exported = set(getattr(resolve_name(f"oddsmith.{package}"), "__all__", ()))
    assert exported == documented | ({"main"} if package == "cli" else set())


def test_notebook_runs(tmp_path):
    notebook = nbformat.read(ROOT / "examples/tutorial.ipynb", as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)
    assert "Edge found" in str(code[4].outputs)
    assert "No edge found" in str(code[5].outputs)


def test_reference_lists_names_that_docs_import():
    text = read_pages(
        [*PAGES, *ROOT.glob("examples/**/*.py"), *ROOT.glob("oddsmith/cli/template/*/*.py")]
    )
    imports = re.findall(r"from oddsmith\.\w+ import (\([^)]*\)|.*)", text)
    imported = {name for names in imports for name in re.findall(r"\w+", names)}
    documented = {path.rpartition(".")[2] for path in REFERENCE}
    assert (imported | set(catalogue()["name"])) - documented == set()


# Users never construct these.
@pytest.mark.parametrize(
    "path",
    [
        path
        for path in REFERENCE
        if not path.endswith((".Portfolio", ".BenchmarkContext", ".LookAheadError"))
    ],
)
def test_docstring_describes_each_parameter(path):
    public = resolve_name(path)
    parameters = set(getattr(public, "model_fields", None) or inspect.signature(public).parameters)
    if inspect.isclass(public) and issubclass(public, Strategy) and public is not Strategy:
        parameters -= set(Strategy.model_fields)
    assert parameters - set(re.findall(r"^ +(\w+): ", public.__doc__, re.MULTILINE)) == set()


def test_most_docstrings_have_example():
    with_example = [path for path in REFERENCE if ">>>" in resolve_name(path).__doc__]
    assert len(with_example) > 0.9 * len(REFERENCE)


@pytest.mark.parametrize(("function", "settings"), [(load, DataSettings), (run, RunSettings)])
def test_help_shows_options_with_defaults(function, settings):
    help_text = pydoc.render_doc(function)
    for name in settings.model_fields:
        assert f"{name}={getattr(settings(), name)!r}" in help_text
        assert f" {name}: " in help_text


def test_settings_signature_lists_fields():
    assert str(inspect.signature(Kelly)) == "(fraction=0.01, *, max_stakes=10.0)"
