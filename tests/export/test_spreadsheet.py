import pytest

from exact_core.formats.spreadsheet import spreadsheet_text


@pytest.mark.parametrize("text", ["cat", "-1", "+2.5", "-1e-05", "a-b", "a=b", "a; b", ""])
def test_harmless_text_is_unchanged(text):
    assert spreadsheet_text(text) == text


@pytest.mark.parametrize("text", ["=1+1", "-1+1", "+A1", "@SUM(A1)", " =A1", '"=A1'])
def test_a_formula_becomes_text(text):
    assert spreadsheet_text(text) == f"'{text}"


def test_a_formula_cannot_hide_behind_another_separator():
    assert spreadsheet_text("a;=A1\t@B1") == "a;'=A1\t'@B1"
