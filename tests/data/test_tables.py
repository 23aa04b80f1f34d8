import gzip

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exact_core.data.numerals import parse_number
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_feature_files, load_features, load_images
from exact_core.data.readers.tables.header import stream_columns
from exact_core.errors import DataError
from tests.support.datasets import noise, write_rows

CLEAN = "dose,weight,label\n1.5,1200.25,ill\n-2,80,café\n0.125,3,ill\n"
VALUES = [[1.5, 1200.25], [-2, 80], [0.125, 3]]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", silo=None, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_features(path, ReadOptions(**options), silo)

    return read


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_clean_table(read):
    data = read(CLEAN)
    assert data.features.dtype == np.float32
    assert data.features.tolist() == VALUES
    assert data.feature_names == ("dose", "weight")
    assert [data.labels[n] for n in data.classes] == ["ill", "café", "ill"]
    assert data.notes == ()


SPELLINGS = {
    "byte-order mark": "\ufeff" + CLEAN.replace("dose", '"dose"'),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "quoted decimal commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "Trial 7, first visit\n\n" + CLEAN,
    "padded title": "Trial 7;;\nBy;A. N.;\n;;\n" + SEMICOLONS,
    "title that names the label": "Label\n" + CLEAN,
    "letter case": CLEAN.replace("label", " LABEL "),
    "spaces": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "thousands": SEMICOLONS.replace("1200", "1.200"),
    "spaced thousands": SEMICOLONS.replace("1200", "1\N{NARROW NO-BREAK SPACE}200"),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "percent": CLEAN.replace("0.125", "12.5%"),
    "index column": "".join(f"{n or ''},{row}\n" for n, row in enumerate(CLEAN.splitlines())),
    "header repeated": CLEAN.replace("-2", "dose,weight,label\n-2"),
    "footnote": CLEAN + "\nSource: the ward's records\n",
    "invisible characters": CLEAN.replace("ill", "ill\N{ZERO WIDTH SPACE}\0", 1),
    "decomposed accent": CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings_give_the_clean_digest(read, spelling):
    data = read(SPELLINGS[spelling])
    assert data.digest == read(CLEAN).digest
    assert data.feature_names == ("dose", "weight")


def test_the_digest_covers_values_and_labels(read):
    tables = CLEAN, CLEAN.replace("0.125", "0.126"), CLEAN.replace("ill", "sick")
    assert len({read(table).digest for table in tables}) == 3


def test_gzip(read):
    assert read(gzip.compress(CLEAN.encode()), "table.csv.gz").features.tolist() == VALUES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_has_to_be_named(read, encoding):
    with pytest.raises(DataError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding).digest == read(CLEAN).digest


def test_a_workbook_gives_the_clean_digest(read, tmp_path):
    rows = [[None, "Trial 7"], [], [None, "dose", "weight", "Label"]]
    rows += [[None, 1.5, 1200.25, "ill"], [None, -2.0, "80", "café"], [None, "0,125", 3, "ill"]]
    path = workbook(tmp_path / "a.xlsx", About=[["Made by", "the ward"]], Data=rows)
    assert load_features(path).digest == read(CLEAN).digest


def test_two_sheets_of_data_need_a_choice(tmp_path):
    path = workbook(tmp_path / "a.xlsx", A=[["x", "label"], [1, 2]], B=[["x", "label"], [1.234, 4]])
    with pytest.raises(DataError, match="sheets A, B; choose with --sheet"):
        load_features(path)
    assert load_features(path, ReadOptions(sheet="b")).features[0, 0] == np.float32(1.234)


def test_an_ambiguous_number_is_not_guessed(read):
    table = "x;label\n7;a\n1,234;b\n"
    with pytest.raises(DataError, match=r"row 3, column 'x': '1,234' .* --decimal"):
        read(table)
    assert read(table, decimal=".").features[1, 0] == 1234
    assert read(table, decimal=",").features[1, 0] == np.float32(1.234)
    assert read(table + "2,5;a\n").features[1, 0] == np.float32(1.234)
    assert read("x,label\n1.234,a\n").features[0, 0] == np.float32(1.234)


@given(st.floats(-1e30, 1e30), st.sampled_from(["", "e", ",", ",.20f"]))
def test_numbers_read_back_under_either_mark(value, style):
    text = format(value, style)
    expected = float(text.replace(",", ""))
    assert parse_number(text, ".") == expected
    assert parse_number(text.translate(str.maketrans(".,", ",.")), ",") == expected


def test_rows_with_missing_values_are_left_out_and_counted(read):
    data = read(CLEAN + "1,,ill\n2,NA,ill\n3,4,\n")
    assert data.features.tolist() == VALUES
    assert "3 rows with missing values (5, 6, 7); the gaps are in 'weight' (2)" in data.notes[0]


@pytest.mark.parametrize(
    ("given", "labels"),
    [
        (["10", "2", "7"], ("2", "7", "10")),
        (["1,0", "2,5", "1", "2,5"], ("1", "2.5")),
        (["a b", "a\N{NO-BREAK SPACE}b", '"a\nb"', "a  b"], ("a b",)),
        (["[0, 10]", "(10, 20]"], ("(10, 20]", "[0, 10]")),
        (["007", "NA", "None"], ("007", "None")),
    ],
)
def test_labels_are_names(read, given, labels):
    assert read("x;class\n" + "".join(f"0;{label}\n" for label in given)).labels == labels


def test_columns_may_have_numbers_as_names(read):
    assert read("400,410.5,420,label\n1,2,3,a\n").feature_names == ("400", "410.5", "420")


def test_a_table_without_a_header(read):
    table = CLEAN.split("\n", 1)[1]
    with pytest.raises(DataError, match="--label; the columns are 1, 2, 3"):
        read(table)
    assert read(table, label="3").digest == read(CLEAN).digest


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "is empty"),
        ("x,label\n", "holds no examples"),
        ("x,z,label\n1,,a\n", "the gaps are in 'z'"),
        ("x,kind\n1,a\n", "--label; the columns are x, kind"),
        ("x,kind\n1,y\n2,n\n", "--label; the columns are x, kind"),
        ("x,X,label\n1,2,a\n", "more than one column named x"),
        ("id,label\np1,a\n", "row 2, column 'id': 'p1' is not a number.*--ignore"),
        ("x,label\n1e99,a\n", "'1e99' is not a number"),
        ('x,label\n1.5,a\n"2,5",b\n', "'2,5' is not a number"),
        ("x,label\n1,a\n2,5,b\n3,c\n", "row 3 has 3 cells"),
        ("x,label\n1,5,a\n2,5,b\n3,5,c\n", "row 2 has 3 cells"),
        ('x,label\n1,"a\n2,b\n', "row 2: .*quotation marks"),
        ("x,split,label\n1,later,a\n", "'later' is not train, val or test"),
        ("x,label\n" + "".join(f"0,c{n}\n" for n in range(5000)), "limit is 4,096 classes"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_cause(read, table, message):
    with pytest.raises(DataError, match=message):
        read(table)


def test_columns_for_silo_split_and_nothing(read):
    table = "id,Site,x,split,outcome\np1,A,1,train,y\np2,B,2,Test,n\np3,,3,val,n\n"
    data = read(table, silo="site", label="OUTCOME", ignore=("id",))
    assert data.feature_names == ("x",)
    assert data.silo_keys == ("A", "B")
    assert data.parts.tolist() == [0, 2]


def test_separate_files_are_matched_by_column_name_and_label(tmp_path):
    first = write_rows(tmp_path / "a.csv", [["u", "v", "label"], [1, 2, "yes"]])
    second = write_rows(tmp_path / "b.csv", [["label", "V", "U"], ["no", 4, 3]])
    a, b = load_feature_files([first, second])
    assert a.labels == b.labels == ("no", "yes")
    assert (a.classes[0], b.classes[0], b.features.tolist()) == (1, 0, [[3, 4]])
    third = write_rows(tmp_path / "c.csv", [["u", "w", "label"], [1, 2, "yes"]])
    with pytest.raises(DataError, match=r"c.csv does not match .*missing: v"):
        load_feature_files([first, third])


def test_rows_of_pixels(tmp_path):
    pixels = noise(5, 12)
    rows = [[*range(12), "label"], *([*row, n] for n, row in enumerate(pixels))]
    path = write_rows(tmp_path / "pixels.csv", rows)
    with pytest.raises(DataError, match="--shape 2x2x3"):
        load_images(path)
    for shape, expected in [
        ((2, 6), pixels.reshape(5, 1, 2, 6)),
        ((3, 2, 2), pixels.reshape(5, 3, 2, 2)),
        ((2, 2, 3), pixels.reshape(5, 2, 2, 3).transpose(0, 3, 1, 2)),
    ]:
        assert np.array_equal(load_images(path, ReadOptions(shape=shape)).pixels, expected)


@pytest.mark.parametrize("spelling", ["byte-order mark", "padded title", "letter case"])
def test_columns_can_be_streamed_as_text(tmp_path, spelling):
    (tmp_path / "a.csv").write_text(SPELLINGS[spelling])
    rows = [cells for _, cells in stream_columns(tmp_path / "a.csv", ["label", "Weight"])]
    assert rows[1:] == [["café", "80"], ["ill", "3"]]
    with pytest.raises(DataError, match="no column 'height'"):
        next(stream_columns(tmp_path / "a.csv", ["label", "height"]))


def test_too_many_rows_are_refused_before_any_is_parsed(read):
    table = b"x,label\nnot a number,a\n" + b"1,a\n" * 10_000_000
    with pytest.raises(DataError, match="the limit is 10,000,000"):
        read(table)


def test_a_label_too_long_for_a_model_is_refused(read):
    with pytest.raises(DataError, match="limit of 1,000 characters"):
        read(f"x,label\n1,{'a' * 1001}\n")


def test_text_beside_pixels_is_left_out(tmp_path):
    pixels = noise(3, 16)
    header = ["id", *(f"p{n}" for n in range(16)), "label", "Remarks"]
    rows = [[f"s{n}", *row, n, "checked" * n] for n, row in enumerate(pixels)]
    data = load_images(write_rows(tmp_path / "pixels.csv", [header, *rows]))
    assert np.array_equal(data.pixels, pixels.reshape(3, 1, 4, 4))
    assert data.notes == ("left out the text beside the pixels: id, Remarks",)


def test_numbered_columns_go_by_their_numbers(tmp_path):
    pixels, order = noise(3, 16), sorted(range(16), key=str)
    rows = [["label", *(f"pixel{n}" for n in order)], *([1, *row[order]] for row in pixels)]
    data = load_images(write_rows(tmp_path / "pixels.csv", rows))
    assert np.array_equal(data.pixels, pixels.reshape(3, 1, 4, 4))


def test_a_folder_with_a_table_for_each_part(tmp_path):
    write_rows(tmp_path / "trial_train.csv", [["u", "v", "label"], [1, 2, "a"], [3, 4, "b"]])
    write_rows(tmp_path / "trial_test.csv", [["Label", "U", "V"], ["b", 5, 6]], ";")
    data = load_features(tmp_path)
    assert data.features.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert (data.classes.tolist(), data.parts.tolist()) == ([0, 1, 1], [0, 0, 2])
    write_rows(tmp_path / "val.csv", [["v", "u", "label"], [1, 2, "a"]])
    with pytest.raises(DataError, match=r"val\.csv does not have the columns of .*trial_train"):
        load_features(tmp_path)


@pytest.mark.parametrize(
    "end",
    ["-0.375,1283.25,Total\n", "TOTAL:,1283.25,3\n", "1,2,Sum\n1,2,Mean\nSource: the ward\n"],
)
def test_totals_at_the_end_are_left_out_with_a_note(read, end):
    data = read(CLEAN + end)
    assert data.digest == read(CLEAN).digest
    assert "totals or averages in row 5" in data.notes[0]


@pytest.mark.parametrize("labels", [["average", "good", "average"], ["good", "total", "total"]])
def test_a_class_may_be_called_average(read, labels):
    assert len(read("x,label\n" + "".join(f"1,{label}\n" for label in labels))) == 3


def test_a_size_past_the_limit_is_refused_before_any_row_is_parsed(read):
    with pytest.raises(DataError, match="5,001 examples of 1,048,576 values"):
        read("x,label\n1e99,a\n" + "1,a\n" * 5000, size=(1024, 1024))


def test_spaces_may_part_the_cells(read):
    assert read(CLEAN.replace(",", "  "), "table.txt").digest == read(CLEAN).digest


def test_files_and_parts_may_lack_some_categories(tmp_path):
    for name, kinds in ("train", "xxy"), ("test", "zzy"):
        write_rows(tmp_path / f"{name}.csv", [["kind", "label"], *([kind, 0] for kind in kinds)])
    together, apart = load_features(tmp_path), load_feature_files(sorted(tmp_path.iterdir())[::-1])
    assert together.feature_names == apart[1].feature_names == ("kind=x", "kind=y", "kind=z")
    assert together.features.argmax(1).tolist() == [0, 0, 1, 2, 2, 1]
    assert np.array_equal(together.features, np.concatenate([data.features for data in apart]))
    with pytest.raises(DataError, match=r"'kind' holds text.*--ignore"):
        load_images(tmp_path)


@pytest.mark.parametrize("gap", ["NA", "n/a", "#N/A", "NaN", "?"])
def test_a_missing_label_is_no_class(tmp_path, gap):
    rows = [["age", "label"], [35, "none"], [84, "mild"], [30, gap], [61, "-"]]
    data = load_features(write_rows(tmp_path / "north.csv", rows))
    assert data.labels == ("-", "mild", "none")
    assert "the gaps are in 'label' (1)" in data.notes[-1]
