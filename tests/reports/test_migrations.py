import os
import shutil
from pathlib import Path

import pytest
from pypdf import PdfReader

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import run
from oddsmith.reports import report
from oddsmith.reports.drafts import read_sources

PROJECT_0_2_0 = Path(__file__).parents[1] / "compatibility" / "stored_0_2_0" / "project"


def test_report_toml_selects_slides_of_unedited_draft(null_data, tmp_path):
    result = run(strategies.get("momentum"), null_data)
    report(result, tmp_path, formats="pdf")
    toml = 'title = "Ours"\nslides = ["thanks", "equity"]\n'
    toml += '[slide.thanks]\ntitle = "Danke"\nimage = "figures/equity.png"'
    (tmp_path / "report.toml").write_text(toml)
    report(result, tmp_path, formats="slides")
    pages = PdfReader(tmp_path / "slides.pdf").pages
    assert [page.extract_text().split()[0] for page in pages] == ["Ours", "Danke", "The"]
    assert (tmp_path / "report.toml").read_text() == toml
    assert (tmp_path / "report.pdf").exists()
    (tmp_path / "report.toml").write_text('slides = ["equty"]')
    with pytest.raises(OddsmithError, match="did you mean 'equity'"):
        report(result, tmp_path, formats="slides")


def test_report_toml_is_merged_into_unedited_drafts_of_0_2_0(tmp_path):
    for name in ("report.md", "slides.md"):
        shutil.copy(PROJECT_0_2_0 / name, tmp_path)
    (tmp_path / "report.toml").write_text('title = "Slow news"\nquestion = "Is news slow?"')
    sources = read_sources(tmp_path, None, None)
    assert sources.report.front_matter.title == "Slow news"
    assert "Is news slow?" in sources.report.body
    assert "Is news slow?" in sources.slides.body
    assert sources.notices == []
    assert (tmp_path / "report.md").read_bytes() == (PROJECT_0_2_0 / "report.md").read_bytes()


def test_report_toml_newer_than_edited_draft_gives_notice(tmp_path):
    (tmp_path / "report.toml").write_text('question = "Is news slow?"')
    read_sources(tmp_path, None, None)
    assert "Is news slow?" in (tmp_path / "report.md").read_text(encoding="utf-8")
    (tmp_path / "report.md").write_text("# Edited")
    for name in ("report.md", "slides.md"):
        os.utime(tmp_path / name, (0, 0))
    sources = read_sources(tmp_path, None, None)
    assert sources.report.body == "# Edited"
    (notice,) = sources.notices
    assert "Copy any changes to report.md" in notice


def test_report_rejects_toml_as_text(null_data, tmp_path):
    (tmp_path / "report.toml").write_text('title = "Ours"')
    result = run(strategies.get("always_no"), null_data)
    with pytest.raises(OddsmithError, match=r"(?s)must name a Markdown file.*creates report\.md"):
        report(result, tmp_path, text=tmp_path / "report.toml")
    assert [file.name for file in tmp_path.iterdir()] == ["report.toml"]
