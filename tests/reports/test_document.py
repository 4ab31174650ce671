"""Tests of the user's Markdown, from parsing to each output format."""

import os
import re
from zipfile import ZipFile

import altair as alt
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pptx import Presentation
from pypdf import PdfReader

from oddsmith import OddsmithError, strategies
from oddsmith.backtest import run
from oddsmith.charts import dollars
from oddsmith.data_loaders import load
from oddsmith.indicators import catalogue
from oddsmith.indicators.decorator import INDICATOR_FACTORIES
from oddsmith.reports import exhibit, report
from oddsmith.reports.context import ReportContext
from oddsmith.reports.document.citations import Bibliography
from oddsmith.reports.document.formulas import Formula
from oddsmith.reports.document.nodes import to_plain_text
from tests.helpers import SPECIAL_TEXT

REPORT_MARKDOWN = r"""---
title: "Slow news: a test"
authors: One Author
institution: A University
abstract: We made {{ pnl }}.
---

# Idea {#sec:why}

It costs $5 and $6, mail a@b.org, and $\kappa^2$ matters [see @book, p. 3; @kelly1956].[^n] <b>x</b>

$$
a = \frac{1}{n}\sum_i x_i
- 1
$$ {#eq:mean}

[^n]: A note, after @book.

Our run {{ name }} has a Sharpe ratio of {{ sharpe:.1f }}, and the other {{ pnl(run=2) }}.

This is omitted, as a rule has no {{ r2_os }}.

@fig:equity, @fig:photo, @fig:line_plot, @tbl:custom, @eq:mean and @sec:why. <!-- {{ nothing }} -->

{{ exhibit("equity", caption="Our caption.") }}

![An image](photo.png){#fig:photo width=30%}

{{ exhibit("line_plot") }}

| a | b |
|---|--:|
| $x_1$ | 2 |

Table: Our table {#tbl:custom}
"""
SLIDES_MARKDOWN = """---
template: {template}
---
# Costs of R²_OS

- One $x_t$
  - Two

::: notes
Say {{{{ pnl }}}}.
:::

# A table

{{{{ exhibit("performance") }}}}

# Omitted

{{{{ exhibit("what_mattered") }}}}
"""
BIBTEX = '@book{book, author={M{\\"u}ller, A.}, title={A Book}, publisher={P}, year=2001}'
COMPLEX_FORMULAS = [
    r"\hat\beta = \operatorname*{arg\,min}_\beta \lVert y - X\beta \rVert_2^2, \quad \bar x \overline{xy}",
    r"\begin{cases} 1 & x > 0 \\ 0 & \text{else} \end{cases} \begin{pmatrix} a & b \\ c & d \end{pmatrix}",
    r"\mathbb{E}[x \mid \mathcal{F}_t] \sqrt[3]{x} \binom{n}{k} \int_0^1 f(x)\,dx \underbrace{a}_{b} 5\% \$1",
    r'\text{#panic("x") ] $} \# " \left\{ x \right. \mathbf{x}^\top f\prime \tilde{p} \sum\limits_{i=1}^n',
]


@exhibit(caption="By matplotlib.")
def line_plot(result):
    figure = Figure()
    figure.subplots().plot(result.daily["equity"])
    return figure


@exhibit(section="Data")
def bar_chart(result):
    """By Altair."""
    return alt.Chart(result.pnl_by("side")).mark_bar().encode(x="pnl:Q", y="side:N")


def read_html_text(html_file, tag_replacement=" "):
    html = html_file.read_text(encoding="utf-8").partition("<script")[0]
    return " ".join(re.sub("<[^>]*>", tag_replacement, html).split())


@pytest.fixture(scope="module")
def results():
    data = load(n_markets=60)
    return [
        run(strategies.get(name).with_params(name=SPECIAL_TEXT), data)
        for name in ("momentum", "always_no")
    ]


@pytest.fixture
def build_report(results, tmp_path):
    def build(markdown, formats="pdf", **options):
        markdown_file = tmp_path / "text.md"
        markdown_file.write_text(markdown, encoding="utf-8")
        (tmp_path / "references.bib").write_text(BIBTEX)
        line_plot(results[0]).save(tmp_path / "photo.png")
        return report(results, tmp_path / "out", text=markdown_file, formats=formats, **options)

    return build


def test_report_has_same_text_in_each_format(build_report, results):
    files = build_report(REPORT_MARKDOWN, ["pdf", "html", "rmd"], exhibits=[line_plot, bar_chart])
    html_file, pdf_file, rmd_file = files
    pdf_text = " ".join(" ".join(page.extract_text() for page in PdfReader(pdf_file).pages).split())
    sharpe = f"{results[0].summary['sharpe']:.1f}".replace("-", "−")
    for text in (pdf_text, read_html_text(html_file, tag_replacement="")):
        for expected in (
            "Slow news: a test",
            f"We made {dollars(results[0].pnl)}.",
            "It costs $5 and $6, mail a@b.org",
            "(see Müller, 2001, p. 3; Kelly, 1956)",
            "A note, after Müller (2001).",
            f"of {sharpe}, and the other {dollars(results[1].pnl)}",
            "Figure 1, Figure 2, Figure 3, Table 1, Equation 1 and Section 1.",
            "Figure 1: Equity (simulated). Our caption.",
            "Figure 4: Bar chart (simulated). By Altair.",
            "Table 1: Our table",
            "A Book",
        ):
            assert expected in text
        for unexpected in ("This is omitted", "\\frac", "nothing"):
            assert unexpected not in text
    html = html_file.read_text(encoding="utf-8").partition("<script")[0]
    assert "<mfrac>" in html
    assert "<b>x</b>" not in html
    assert "<script>alert" not in html
    assert r"\frac{1}{n}\sum_i x_i - 1 \tag{1}" in rmd_file.read_text(encoding="utf-8")
    assert files.notices == [
        "Omitted from text.md, as not applicable to these runs: r2_os (line 21)."
    ]


@pytest.mark.parametrize(
    ("markdown", "message"),
    [
        ("{{ pnll }}", "did you mean 'pnl'"),
        ("{{ equity }}", 'exhibit."equity".'),
        ('{{ exhibit("equty") }}', "did you mean 'equity'"),
        ("{{ exhibit(equity) }}", "straight quotes"),
        ("{{ pnl(run=3) }}", "no run 3"),
        ("{{ pnl:zz }}", "Invalid format 'zz'"),
        ("{{ pnl", "not closed"),
        (r"$\alpah$", r"unknown command \\alpah"),
        (r"$\frac{a$", "unbalanced braces"),
        (r"$$x^$$", "cannot be parsed|missing an argument"),
        ("[@kely1956]", "did you mean 'kelly1956'"),
        ("@fig:drawdown", "insert that exhibit"),
        ("![](absent.png)", "no image"),
        ("![](references.bib)", "Cannot read the image"),
        ("a[^none]", "has no definition"),
        (r"\cite{kelly1956}", r"\[@key\]"),
    ],
)
def test_markdown_error_has_line_number_and_hint(build_report, tmp_path, markdown, message):
    with pytest.raises(OddsmithError, match=rf"(?s)text\.md, line 7: .*({message})"):
        build_report(f"---\ntitle: T\n---\n# A\n\nA first line,\nthen {markdown} here.\n")
    assert not (tmp_path / "out").exists()


def test_front_matter_rejects_invalid_yaml_and_unknown_field(build_report):
    with pytest.raises(OddsmithError, match=r"(?s)line 3: .*quotes"):
        build_report("---\ndate: x\ntitle: a: b\n---\n")
    with pytest.raises(OddsmithError, match="did you mean 'institution'"):
        build_report("---\ninstitute: x\n---\n")


@pytest.mark.parametrize("template", ["", "design.pptx"])
def test_powerpoint_has_native_shapes_and_uses_template(build_report, results, tmp_path, template):
    design = Presentation()
    design.slides.add_slide(design.slide_layouts[0]).shapes.title.text = "Sample"
    design.save(tmp_path / "design.pptx")
    deck = Presentation(build_report(SLIDES_MARKDOWN.format(template=template), "pptx")[0])
    assert (deck.slide_width == design.slide_width) == bool(template)
    _, text_slide, table_slide = deck.slides
    assert text_slide.slide_layout.name == "Title and Content"
    last_title_run = text_slide.shapes.title.text_frame.paragraphs[0].runs[-1]
    assert last_title_run.font._element.get("baseline") == "-25000"
    paragraphs = text_slide.placeholders[1].text_frame.paragraphs
    assert [(item.text, item.level) for item in paragraphs] == [("One xt", 0), ("Two", 1)]
    assert text_slide.notes_slide.notes_text_frame.text == f"Say {dollars(results[0].pnl)}."
    (table_shape,) = (shape for shape in table_slide.shapes if shape.has_table)
    assert table_shape.table.cell(1, 1).text == dollars(results[0].pnl)
    assert table_shape.left + table_shape.width <= deck.slide_width
    assert table_shape.top + table_shape.height <= deck.slide_height


def test_pdf_typesets_catalogue_and_complex_formulas(build_report):
    has_required_argument = catalogue()["call"].str.contains(r"\((x|words|market_id)")
    names = catalogue().filter(~has_required_argument)["name"]
    builtin_latex = [INDICATOR_FACTORIES[name]().latex for name in names]
    formulas = [Formula(latex) for latex in (*filter(None, builtin_latex), *COMPLEX_FORMULAS)]
    assert len(formulas) > 45
    assert all(formula.to_text_runs() for formula in formulas)
    escaped_latex = (formula.latex.replace("] $}", r"] \$}") for formula in formulas)
    (pdf_file,) = build_report("\n\n".join(f"$${latex}$$" for latex in escaped_latex))
    assert '#panic("x")' in "".join(page.extract_text() for page in PdfReader(pdf_file).pages)


def test_markdown_table_drops_no_cell(build_report):
    table = "| a | b |\n|---|---|\n| {} | second |\nTable: Custom {{#tbl:x}}\n"
    files = build_report(table.format("{{ r2_os }}"), "html")
    assert "Table 1: Custom a b second" in read_html_text(files[0])
    assert "r2_os (line 3)" in files.notices[0]
    with pytest.raises(OddsmithError, match="line 3: This row has more cells"):
        build_report(table.format("$|x|$"), "html")


def test_pandas_exhibit_preserves_index_years_and_small_numbers(results):
    frame = pd.DataFrame({"year": [2023], "slope": [1.2e-5]}, index=["mean"])
    table = exhibit()(lambda result: frame)(results[0])
    assert table.format_cells() == [["mean", "2023", "1.2e−05"]]


def test_markdown_accepts_latex_delimiters_and_maths_in_caption(build_report):
    markdown = r"""\[ a \not= 1{,}000 \] and \(b\), \begin{equation} c \end{equation}

{{ exhibit("equity", caption="Its $\beta$ [@kelly1956].") }}

$$ a + b $$ {#eq:a}
"""
    text = read_html_text(build_report(markdown, "html")[0])
    assert "a ≠ 1 , 000 (1) and b , c (2)" in text
    assert "Its β (Kelly, 1956)." in text
    with pytest.raises(OddsmithError, match="line 7: The label #eq:a is used twice"):
        build_report(markdown + "\n$$ c $$ {#eq:a}")


def test_bibliography_preserves_google_scholar_fields(tmp_path):
    (tmp_path / "library.bib").write_text(r"""
        @misc{a, title={Docs}, author={{An Org}}, howpublished={\url{https://example.org/a_b}}, year=2025}
        @phdthesis{b, title={A ``thesis''}, author={Berg, J. and others}, year=2011, school={Uni Ulm}}
    """)
    _, entries = Bibliography(tmp_path / "library.bib").format_entries(["a", "b"])
    text = " ".join(map(to_plain_text, entries))
    for expected in ("(2025).", "example.org/a_b", "et al.", "“thesis”", "Uni Ulm"):
        assert expected in text


def test_zip_rejects_edited_document_older_than_its_markdown(results, tmp_path):
    report(results, tmp_path, formats=["pdf", "rmd"])
    for name in ("report.pdf", "report.Rmd"):
        (tmp_path / name).write_text("edited")
    assert "report.bib" in ZipFile(report(results, tmp_path, zip_name="submission")[-1]).namelist()
    os.utime(tmp_path / "report.pdf", (0, 0))
    with pytest.raises(OddsmithError, match=r"report\.pdf is older than report\.md"):
        report(results, tmp_path, zip_name="submission")


def test_holdout_run_without_edge_downgrades_verdict(special_text_result):
    holdout_data = load(n_markets=60, holdout_share=0.5, cohort="held_out")
    context = ReportContext([special_text_result, run(strategies.get("always_no"), holdout_data)])
    assert ReportContext([special_text_result]).get_text("headline") == "The strategy has an edge"
    assert "not proven" in context.get_text("headline")
    assert "On the holdout split" in context.get_text("verdict")
