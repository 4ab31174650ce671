import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from zipfile import ZipFile

import polars as pl
import pytest
from markdown_it import MarkdownIt
from pptx import Presentation
from pypdf import PdfReader

from oddsmith import strategies
from oddsmith.backtest import run
from oddsmith.charts import Table
from oddsmith.cli.scaffold import write_project
from oddsmith.reports import explore, report
from oddsmith.reports.context import ReportContext
from tests.helpers import SPECIAL_TEXT

TABLE = Table(
    "T",
    SPECIAL_TEXT,
    pl.DataFrame({SPECIAL_TEXT: [SPECIAL_TEXT, "@x", "plain"], "n": [-1.5, None, 2.0]}),
)


def read_pages(pdf_file):
    return [" ".join(page.extract_text().split()) for page in PdfReader(pdf_file).pages]


@pytest.fixture(scope="module")
def output_directory(special_text_result, tmp_path_factory):
    """Every format, built from the default drafts and a report.toml with special characters."""
    directory = tmp_path_factory.mktemp("output")
    toml_string = json.dumps(SPECIAL_TEXT, ensure_ascii=False)
    toml = f"title = {toml_string}\nquestion = {toml_string}\nreflection = '- More data'"
    (directory / "report.toml").write_text(toml, encoding="utf-8")
    report(special_text_result, directory, formats=["html"], zip_name="submission")
    return directory


def test_pdf_has_all_sections_and_escapes_user_text(output_directory):
    pages = read_pages(output_directory / "report.pdf")
    assert 10 <= len(pages) <= 15
    for expected in (
        "1 Question",
        "4 Method",
        "6 Robustness",
        "7 Reflection",
        "Sensitivity",
        "(custom)",
    ):
        assert expected in " ".join(pages)
    assert all("=<script>alert(1)</script> #a $5 100% & b_c Ü" in page for page in pages[:2])
    body = " ".join(pages[1:]).partition("Appendix")[0]
    assert not re.search(r"--set|fingerprint|R²_OS|\.abs\(|momentum\(|\{\{|@", body)


def test_pdf_references_each_figure_and_table(output_directory):
    body = " ".join(read_pages(output_directory / "report.pdf")).partition("References Bailey")[0]
    labels = re.findall(r"((?:Figure|Table) \d+):", body)
    assert len(labels) > 15
    assert [label for label in labels if not re.search(rf"{label}\b(?!:)", body)] == []


def test_slides_have_expected_count_titles_and_aspect_ratio(output_directory):
    pages = PdfReader(output_directory / "slides.pdf").pages
    assert 14 <= len(pages) <= 18
    pptx_slides = Presentation(output_directory / "slides.pptx").slides
    titles = "\n".join(slide.shapes.title.text for slide in pptx_slides)
    assert titles.count("\n") + 1 == len(pages)
    for expected in ("most important feature", "after costs", "Conclusion"):
        assert expected in titles
    assert pages[0].mediabox.width / pages[0].mediabox.height == pytest.approx(16 / 9, abs=0.01)


def test_zip_contains_each_document_and_exhibit_format(output_directory, special_text_result):
    members = set(ZipFile(output_directory / "submission.zip").namelist())
    assert {"report.pdf", "slides.pdf", "slides.pptx", "report.Rmd", "text/report.md"} <= members
    for name, exhibit in ReportContext([special_text_result]).get_all_exhibits().items():
        if isinstance(exhibit, Table):
            expected = {f"tables/{name}.{suffix}" for suffix in ("csv", "tex", "md")}
        else:
            expected = {f"figures/{name}.{suffix}" for suffix in ("pdf", "svg", "png")}
        assert expected <= members


@pytest.mark.skipif(not all(map(shutil.which, ("Rscript", "xelatex"))), reason="needs R and LaTeX")
def test_rmarkdown_knits_with_same_numbering_and_evaluates_no_text(output_directory, tmp_path):
    directory = shutil.copytree(output_directory, tmp_path / "copy")
    command = ["Rscript", "-e", 'rmarkdown::render("report.Rmd", output_file = "knitted.pdf")']
    subprocess.run(command, cwd=directory, check=True, env=os.environ | {"LANG": "C.UTF-8"})
    knitted_text = " ".join(read_pages(directory / "knitted.pdf"))
    typst_text = " ".join(read_pages(directory / "report.pdf"))
    assert "r 1+1" in knitted_text
    assert "Welch and Goyal (2008)" in knitted_text
    caption_number = re.compile(r"(?:Figure|T ?able) (\d+):")
    knitted_numbers = caption_number.findall(knitted_text.partition("Our code")[0])
    assert knitted_numbers == caption_number.findall(typst_text)


def test_report_without_trades_omits_trading_figures(null_data, tmp_path):
    files = report(run(pl.lit(0), null_data), tmp_path, formats=["pdf", "slides", "pptx"])
    assert "made no trades" in read_pages(tmp_path / "report.pdf")[0]
    assert "equity (line" in files.notices[-1]
    assert not (tmp_path / "figures/equity.png").exists()


def test_csv_export_escapes_formulas_and_preserves_numbers():
    assert list(csv.reader(TABLE.to_csv().splitlines())) == [
        ["'" + SPECIAL_TEXT, "n"],
        ["'" + SPECIAL_TEXT, "-1.5"],
        ["'@x", ""],
        ["plain", "2.0"],
    ]


def test_markdown_export_escapes_cells():
    tokens = MarkdownIt().enable("table").parse(TABLE.to_markdown())
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in cells for child in children} == {"text"}
    assert "".join(child.content for child in cells[2]) == SPECIAL_TEXT


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on the PATH")
def test_latex_export_compiles_for_each_table(output_directory, tmp_path):
    tables = [TABLE.to_latex()]
    tables += [file.read_text(encoding="utf-8") for file in output_directory.glob("tables/*.tex")]
    preamble = r"\documentclass{article}\usepackage{booktabs,amsmath}\begin{document}"
    source = preamble + r"\clearpage".join(tables) + r"\end{document}"
    (tmp_path / "tables.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "tables.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)
    assert "100% &" in read_pages(tmp_path / "tables.pdf")[0]


def test_notebook_html_has_content_and_no_scripts(special_text_result):
    result = special_text_result
    for displayable in (result, result.forecasts, result.data, explore(result.data), TABLE):
        html = displayable._repr_html_()
        assert "<script" not in html
        assert "<table" in html or "<svg" in html
    assert "Sensitivity" in result._repr_html_()


def test_repr_marks_simulated_data(null_data):
    result = run(strategies.get("ridge").with_params({"model.alpha": 1}), null_data)
    assert all("SIMULATED" in repr(value) for value in (null_data, result, result.forecasts))
    assert "P&amp;L against the baselines (simulated)" in result._repr_html_()


def test_zip_contains_project_code_without_output_directories(null_data, tmp_path, monkeypatch):
    write_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    run(strategies.get("always_no"), null_data).save("runs/a")
    report("runs/a", "report", zip_name="submission.zip")
    members = ZipFile("report/submission.zip").namelist()
    code_members = {name for name in members if name.startswith("code/")}
    assert {"code/strategies/starter.py", "code/report.md"} <= code_members
    assert not [name for name in code_members if Path(name).parts[1] in ("runs", "report")]
