"""Tables in the layouts of loggers and agencies: read rightly, or refused with a remedy."""

import bz2
import gzip
import lzma
import zipfile
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from scipy.io import savemat

from pwaopt import InputError
from pwaopt.files.tables import read_table

X, Y = list(range(1, 13)), [20.5 + x % 5 for x in range(1, 13)]
VALUES = np.column_stack([X, Y]).tolist()


def lines(layout):
    return "".join(layout.format(x=x, y=y) + "\n" for x, y in zip(X, Y, strict=True))


CSV, SPACED = "x,y\n" + lines("{x},{y}"), lines(" 2001 {x:5} {y:8}")


def read(text, wanted=("y",), **options):
    return read_table("t.txt", wanted, content=text.encode(), **options)


LAYOUTS = {
    "a header in a comment": "# A station's record.\n# year x y\n" + SPACED,
    "a header in a MATLAB comment": "% year x y\n" + SPACED,
    "units in a comment": "# year x y\n# a m s\n# -----\n" + SPACED,
    "a comment with the names": "# y x year\nyear x y\n" + SPACED,
    "a comment with the names and commas": "# y,x\n" + CSV,
    "a long comment under the header": "year x y\n# taken by hand at the old weir\n" + SPACED,
    "many comments": "# a, b, c; d\n" * 300 + CSV,
    "fewer units than names": "Town\n year     x        y\n          m        s\n" + SPACED,
    "remarks": "year x y\n" + SPACED.replace("22.5\n", "22.5  Provisional\n"),
    "a rule": "year x y\n---- ---- ----\n" + SPACED,
    "a counter called #": "#  x  y\n" + lines("{x}  {x}  {y}"),
    "sparse columns of events": '"Title"\n"#",x,y,a,b,c,d\n' + lines("{x},{x},{y},,,,"),
    "two rows of units": "TOA5,a,b,1,c\nx,y\nRN,Deg C\n,Smp\n" + lines("{x},{y}"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_clear_layout_needs_no_option(layout):
    assert read(LAYOUTS[layout]).numbers(["x", "y"]).tolist() == VALUES


@pytest.mark.parametrize(
    "above",
    [
        "#     x        y\n",
        "# y is measured\n#   of the   day and night\n",
        "# y x unknown.\n",
        "year day x y\n",
        "#         x y    mean\n",
        "# Only a remark\n# about it\n",
    ],
)
def test_an_unclear_header_is_refused_until_the_columns_are_named(above):
    with pytest.raises(InputError, match=r"header is unclear.*3 columns with --names"):
        read(above + SPACED).numbers(["y"])
    assert read(above + SPACED, names="year,x,y").numbers(["x", "y"]).tolist() == VALUES


def test_columns_under_comments_have_numbers():
    assert read("# x y\n" + SPACED, ["x3"]).numbers(["x2", "x3"]).tolist() == VALUES


def test_two_possible_headers_need_a_choice():
    with pytest.raises(InputError, match=r"rows 1 and 2 could both.*--header"):
        read("y,x\n" + CSV)
    assert read("y,x\n" + CSV, header=2).numbers(["x", "y"]).tolist() == VALUES


def test_a_header_of_numbers_or_none_can_be_stated():
    assert read("Title\n2005,2012\n" + CSV[4:], [], header=2).names == ["2005", "2012"]
    assert read("a,b\nc,d\n", [], header=0).cells.shape == (2, 2)


def test_names_lose_no_spoilt_first_row():
    table = read("Title\n1,21.5*\n" + CSV[11:], names=["x", "y"], flags="*")
    assert table.numbers(["x", "y"]).tolist() == VALUES


def test_a_flagged_first_row_is_not_taken_for_units():
    with pytest.raises(InputError, match=r"row 2.*--flags"):
        read(CSV.replace("1,21.5", "1*,21*", 1)).numbers(["y"])
    assert (
        read(CSV.replace("1,21.5", "1e,E21.5", 1), flags="e,E").numbers(["x", "y"]).tolist()
        == VALUES
    )


def test_a_remark_does_not_excuse_a_name_of_two_words():
    with pytest.raises(InputError, match="header is unclear"):
        read("day x y\n" + lines("{x} {y}") + "13 21 late\n")


def test_rows_can_be_skipped():
    table = read("a;b;c\n" * 150 + CSV + "9,9\n9,9,9\n", skip_rows="1-150,153,164-")
    assert table.numbers(["x", "y"]).tolist() == VALUES[:1] + VALUES[2:]


def test_a_blank_between_spaces_shifts_no_column():
    text = "year x y\n" + SPACED
    with pytest.raises(InputError, match=r"row 4 has fewer cells.*--skip-rows 4"):
        read(text.replace(" 3 ", "   "))
    assert len(read(text.replace(" 3 ", "   "), skip_rows=4).numbers(["x"])) == 11
    assert len(read(text.replace("24.5", "")).frame(["y"], drop_missing=True)) == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"header": 40}, "that row is empty"),
        ({"header": -1}, "--header must"),
        ({"header": 1, "skip_rows": 1}, "both"),
        ({"names": "a"}, "1 names, but the table has 2"),
        ({"names": "a,b,c"}, "3 names, but the table has 2"),
        ({"skip_rows": "5-3"}, "--skip-rows must"),
        ({"skip_rows": "1-"}, "empty"),
        ({"skip_rows": "2-"}, "0 present"),
        ({"keep": "M"}, "must be numbers"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        read(CSV, **options)


@pytest.mark.parametrize("mark", ["***", "---", ":", "//"])
def test_punctuation_among_numbers_is_missing(mark):
    assert len(read(CSV.replace("24.5", mark)).frame(["y"], drop_missing=True)) == 10


def test_stars_alone_are_categories():
    assert read("x,y\n*,1\n**,2\n***,3\n").column("x").nunique() == 3


def test_a_mark_that_fills_most_of_a_column_does_not_make_categories():
    text = CSV + "13,M\n" * 20
    with pytest.raises(InputError, match="--missing=M"):
        read(text).frame(["y"])
    assert read(text, missing="M").frame(["y"], drop_missing=True).y.tolist() == Y


@pytest.mark.parametrize("code", [-9999, -999.9, -99.99, -99, 999, 9999.9, -32768, 9.96921e36])
def test_a_code_is_refused_until_it_is_dropped_or_kept(code):
    text = CSV + f"13,{float(code)}\n"
    assert len(read(text).numbers(["x"])) == 13
    with pytest.raises(InputError, match=r"row 14, column 'y'.*code.*--missing=.*--keep="):
        read(text).frame(["y"], drop_missing=True)
    assert read(text, missing=[code]).frame(["y"], drop_missing=True).y.tolist() == Y
    assert read(text, keep=[code]).numbers(["y"])[-1] == code


def test_a_code_in_single_precision(tmp_path):
    np.save(path := tmp_path / "t.npy", np.float32([*Y, -999.9]))
    with pytest.raises(InputError, match="code"):
        read_table(path).numbers(["x1"])
    assert read_table(path, missing=-999.9).frame(["x1"], drop_missing=True).x1.tolist() == Y


@pytest.mark.parametrize(
    "values", [range(100), range(-999, 0), range(-99, 99), [1, 2, 99], [999.9, *[999.1] * 12]]
)
def test_nines_among_their_like_are_measurements(values):
    assert read("y\n" + "\n".join(map(str, values))).numbers(["y"])[:, 0].tolist() == [*values]


@pytest.mark.parametrize("zone", ["UTC+01:00", "GMT+1", "(UTC+0100)", "GMT+0100 (Central Time)"])
@pytest.mark.parametrize("day", ["2024-03-31", "31/03/2024", "31 Mar 2024"])
def test_an_offset_after_a_zones_name_keeps_its_sign(day, zone):
    text = f"t,y\n{day} 01:00 {zone},1\n{day} 01:00 UTC-05:30,2\n"
    hours = read(text).column("t") - datetime(2024, 3, 31)
    assert hours.tolist() == [timedelta(0), timedelta(hours=6.5)]


def test_a_stata_column_is_a_category_only_if_every_value_has_a_label(tmp_path):
    labels = {"age": {12: "12 or older"}, "sex": {0: "male", 1: "female"}}
    frame = pd.DataFrame({"age": X, "sex": [0, 1] * 6})
    frame.to_stata(tmp_path / "t.dta", write_index=False, value_labels=labels)
    table = read_table(tmp_path / "t.dta")
    assert table.numbers(["age"])[:, 0].tolist() == X
    assert table.column("sex").tolist() == ["male", "female"] * 6


def test_durations_are_seconds(tmp_path):
    seconds = [0, 59.5, 3600, 93784, -90]
    frame = pd.DataFrame({"t": pd.to_timedelta(seconds, unit="s"), "y": Y[:5]})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv")
    book = openpyxl.Workbook()
    for row in [("t", "y"), *((timedelta(seconds=s), 1) for s in seconds)]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    for path in tmp_path.iterdir():
        assert read_table(path, ["y"]).numbers(["t"])[:, 0].tolist() == seconds


def zipped(path, names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, CSV)
    return path


def test_compressed_and_binary_tables_are_read_and_damage_is_named(tmp_path):
    zstd = {"zst": lambda content: pa.compress(content, "zstd", asbytes=True)}
    for suffix, pack in {
        "gz": gzip.compress,
        "bz2": bz2.compress,
        "xz": lzma.compress,
        **zstd,
    }.items():
        (tmp_path / f"t.csv.{suffix}").write_bytes(pack(CSV.encode()))
    zipped(tmp_path / "t.zip", ["data/t.csv", "__MACOSX/data/._t.csv"])
    pd.DataFrame({"x": X, "y": Y}).to_stata(tmp_path / "t.dta.gz")
    savemat(tmp_path / "t.mat", {"x": X, "y": np.c_[Y], "Ts": 0.1, "gains": np.ones(20)})
    np.savez(tmp_path / "t.npz", x=X, y=Y)
    np.save(tmp_path / "t.npy", np.rec.fromarrays([X, Y], dtype=[("x", ">i4"), ("y", "f8")]))
    for path in tmp_path.iterdir():
        assert read_table(path, ["y"]).numbers(["x", "y"]).tolist() == VALUES
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(InputError, match="not a readable"):
            read_table(path)


def test_matrices_and_structs_give_named_columns(tmp_path):
    np.save(tmp_path / "t.npy", VALUES)
    assert read_table(tmp_path / "t.npy").numbers(["x1", "x2"]).tolist() == VALUES
    assert read_table(tmp_path / "t.npy", names="a,b").numbers(["a", "b"]).tolist() == VALUES
    savemat(tmp_path / "t.mat", {"A": VALUES, "log": {"y": Y}})
    assert read_table(tmp_path / "t.mat").numbers(["A1", "log.y"]).tolist() == VALUES


def test_what_cannot_be_unpacked_safely_is_refused(tmp_path, monkeypatch):
    np.save(tmp_path / "t.npy", np.array([{}]))
    with pytest.raises(InputError, match="pickle"):
        read_table(tmp_path / "t.npy")
    with pytest.raises(InputError, match="2 files"):
        read_table(zipped(tmp_path / "t.zip", ["a.csv", "b.csv"]))
    monkeypatch.setattr("pwaopt.files.tables.compressed.MAX_BYTES", 10)
    with pytest.raises(InputError, match="above the limit"):
        read_table(zipped(tmp_path / "t.zip", ["a.csv"]))
