import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from oddsmith import OddsmithError
from oddsmith.data_loaders import read_table
from oddsmith.data_loaders.user_tables import cells


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@given(question=st.text(st.characters(categories=["L", "N", "P", "S"])))
@example(question="≥2.8%")
@example(question="€5")
def test_open_text_decodes_unicode(tmp_path_factory, encoding, question):
    text = f"question,price\n{question},0.4\n"
    path = tmp_path_factory.getbasetemp() / "unicode.csv"
    path.write_bytes(text.encode(encoding))
    with cells.open_text(path) as file:
        assert file.read() == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("question", ["Grün?", "€5", "Zoë’s “win”", "over 50¢", "café"])
@pytest.mark.parametrize("ascii_row_count", [0, 100])
def test_read_table_detects_encoding_in_any_batch(
    tmp_path, monkeypatch, encoding, question, ascii_row_count
):
    monkeypatch.setattr(cells, "BATCH_CHARACTERS", 100)
    path = tmp_path / "prices.csv"
    text = "price,question\n" + "0.4,a\n" * ascii_row_count + f"0.5,{question}"
    path.write_bytes(text.encode(encoding))
    assert read_table(path).rows() == [(0.4, "a")] * ascii_row_count + [(0.5, question)]


def test_read_table_reads_single_column(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text("price\n0.4\n0.5\n")
    assert read_table(path)["price"].to_list() == [0.4, 0.5]


def test_read_table_raises_on_binary_file(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_bytes(bytes(range(256)) * 4)
    with pytest.raises(OddsmithError, match="not UTF-8, UTF-16 or Windows-1252"):
        read_table(path)
