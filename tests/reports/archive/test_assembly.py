from pathlib import Path
from zipfile import ZipFile

import pytest
from PIL import Image

from oddsmith import OddsmithError, strategies
from oddsmith._core.project import find_project
from oddsmith.backtest import run
from oddsmith.data_loaders import load
from oddsmith.reports import report
from oddsmith.reports.archive import selection
from tests.helpers import write_files

TOKEN = "q7Zk" * 8
POLLS = "released,lead\n2020-01-01,1\n"
STRATEGY = """
import polars as pl
from oddsmith.indicators import outside
from parameters import OFFICE

polls = outside(f"{OFFICE}_polls.csv", "lead", published="released")
strategy = polls * pl.read_csv(f"tables/{'weights'}.csv")["weight"][0]
"""
PROJECT = {
    "pyproject.toml": "[tool.oddsmith.data]\nn_markets = 10\n",
    "report.md": "# Result\n",
    "slides.md": "# Result\n",
    "idea.py": STRATEGY,
    "parameters.py": 'OFFICE = "secretary_of_state"\n',
    "secretary_of_state_polls.csv": POLLS,
    "tables/weights.csv": "weight\n2\n",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path / "project"
    write_files(root, PROJECT)
    monkeypatch.chdir(root)
    return root


def run_idea():
    return run(strategies.find("idea.py"), load())


def read_zip(result, **options):
    with ZipFile(report(result, "report", zip_name="submission", **options)[-1]) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def list_code(members):
    return {name.removeprefix("code/") for name in members if name.startswith("code/")}


def test_zip_packs_only_source_records_inputs_and_listed_files(project, global_ignore_file):
    expected = {
        ".python-version": "3.14",
        "README.md": "",
        "a/b.R": "",
        "notes/a.txt": "",
        "b.csv": "",
    }
    unused = ["config.yaml", "a/fetch.sh", "keys.ini", ".env", "local.py", "env/lib/a.py"]
    write_files(project, expected | dict.fromkeys(unused, f'TOKEN = "{TOKEN}"'))
    write_files(project, {"env/pyvenv.cfg": "", "trials/._a.json": ""})
    global_ignore_file.write_text("local.py")
    with Path("pyproject.toml").open("a") as file:
        file.write('[tool.oddsmith.zip]\ninclude = ["notes"]\n')

    members = read_zip(run_idea(), include=["b.*"])
    (record,) = Path("trials").glob("*/*.json")
    assert list_code(members) == {*PROJECT, *expected, record.as_posix()}
    assert not [name for name, content in members.items() if TOKEN.encode() in content]
    listing = Path("report/contents.txt").read_text()
    assert "local.py: git ignores it" in listing
    assert "config.yaml: it is not listed" in listing
    assert b"config.yaml" not in members["contents.txt"]


def test_secrets_stop_build_before_any_file_is_written(project):
    leak = f'\nTOKEN = "{TOKEN}"\n'
    write_files(project, {"fetch.py": leak, "config.yaml": leak, "report.md": f"<!--{leak}-->"})
    with pytest.raises(OddsmithError) as raised:
        read_zip(run_idea(), include="config.yaml")
    locations = {line.split(": ")[0].strip() for line in raised.value.problem.splitlines()[1:]}
    assert locations == {"fetch.py:2", "config.yaml:2", "report.md:2"}
    assert not Path("report").exists()


@pytest.mark.parametrize("options", [{"zip_name": "submission"}, {"formats": "rmd"}])
def test_secret_in_saved_source_stops_build_until_marked(project, options):
    clean = PROJECT["parameters.py"]
    Path("parameters.py").write_text(f'{clean}TOKEN = "{TOKEN}"\n')
    result = run_idea()
    Path("parameters.py").write_text(clean)
    with pytest.raises(OddsmithError, match=r"source/parameters\.py:2"):
        report(result, "report", **options)
    Path("parameters.py").write_text(f'{clean}TOKEN = "{TOKEN}"  # pragma: allowlist secret\n')
    report(result, "report", **options)
    assert TOKEN in Path("report/report.Rmd").read_text(encoding="utf-8")


def test_secret_in_run_settings_stops_build(project):
    source = (
        "from oddsmith.backtest import RuleStrategy\n"
        "class Keyed(RuleStrategy):\n    api_key: str = ''\n"
        "strategy = Keyed('price() > 0.5')\n"
    )
    Path("idea.py").write_text(source)
    result = run(strategies.find("idea.py").with_params(api_key=TOKEN), load())
    with pytest.raises(OddsmithError, match=r"(?s)trials/.*idea/summary\.json"):
        read_zip(result)


def test_ignored_source_and_input_are_named_and_in_no_member(project):
    Path("parameters.py").write_text(PROJECT["parameters.py"] + "PRIVATE_FACTOR = 3\n")
    Path(".gitignore").write_text("parameters.py\n*_polls.csv\n")
    files = report(run_idea(), "report", zip_name="submission", include="*.csv")
    with ZipFile(files[-1]) as archive:
        assert not [name for name in archive.namelist() if b"PRIVATE_FACTOR" in archive.read(name)]
        assert "code/secretary_of_state_polls.csv" not in archive.namelist()
        assert (
            "Some of its code is not in this zip: parameters.py."
            in archive.read("README.md").decode()
        )
    assert "is missing parameters.py" in files.notices[-2]
    assert "secretary_of_state_polls.csv" in files.notices[-1]


def test_zip_has_only_cited_entries_and_no_hidden_image_file(project):
    library = (
        '% PRIVATE\n@string{jf = "Journal of Finance"}\n@string{other = "PRIVATE"}\n'
        "@article{cited, author={A. Author}, title={Cited}, journal=jf, year=2020, note={PRIVATE}}\n"
        "@article{slides, author={B. Author}, title={Spoken}, year=2021, annote={PRIVATE}}\n"
        "@article{uncited, author={C. Author}, title={PRIVATE}, year=2022}\n"
    )
    text = "---\nbibliography: ../library.bib\n---\n# Result\n\nSee @cited.\n\n![A](.hidden.png)\n"
    write_files(
        project, {"../library.bib": library, "report.md": text, "slides.md": "# A\n\n@slides"}
    )
    Image.new("RGB", (9, 9)).save(".hidden.png")
    members = read_zip(run_idea())
    assert not [name for name, content in members.items() if b"PRIVATE" in content]
    assert not [name for name in members if name.endswith(".hidden.png")]
    assert b"Spoken" in members["text/library.bib"]
    assert b"Spoken" not in members["report.bib"]
    assert b"Journal of Finance" in members["report.bib"]


def test_zip_outside_project_packs_saved_source_and_recorded_inputs(project):
    Path("pyproject.toml").unlink()
    Path(".gitignore").write_text("/report/\n")
    write_files(
        project, {"other.py": "", "idea.py": STRATEGY + "pl.read_csv('a.csv')", "a.csv": "a\n1"}
    )
    members = read_zip(run(strategies.find("idea.py"), load(n_markets=10)))
    assert list_code(members) == {
        "idea.py",
        "a.csv",
        "parameters.py",
        "secretary_of_state_polls.csv",
    }
    assert "text/report.md" in members


def test_listing_lifts_size_and_name_limits_but_not_link_limit(project, monkeypatch):
    write_files(project, {"idea.py": STRATEGY + "KEY_FILE = 'token.txt'", "token.txt": "sunflower"})
    write_files(project, {"../outside.py": "", "large.py": "#" * 9_000})
    Path("link.py").symlink_to("../outside.py")
    monkeypatch.setattr(selection, "MAX_FILE_BYTES", 8_000)
    result = run_idea()
    names = ["token.txt", "large.py", "link.py"]
    for include, expected in [([], set(names)), (names, {"link.py"})]:
        selected = selection.select_files([result], find_project(), include, project / "report")
        assert {file.name for file in selected.excluded} == expected


@pytest.mark.parametrize("pattern", ["missing.csv", "../outside.csv"])
def test_include_rejects_pattern_without_project_file(project, pattern):
    write_files(project, {"../outside.csv": ""})
    with pytest.raises(OddsmithError, match="matches no file inside"):
        read_zip(run_idea(), include=pattern)
