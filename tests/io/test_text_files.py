"""Parsing delimited text files: delimiters, encodings, numbers and timestamps."""

import pandas as pd
import pyarrow as pa
import pytest

import mlgate
from mlgate import GateError
from mlgate.io.numbers import detect_decimal_mark, to_numbers
from mlgate.io.timestamps import to_timestamps

VALID_CSV = (
    "id,day,y,f\nNA,2024-01-12,1.5,\nNA,2024-01-13,2.5,2\n007,2024-01-13,4,5\n7,2024-01-13,8,6\n"
)


def read_numbers(cells, delimiter):
    column = pa.chunked_array([cells])
    return to_numbers(column, "y", detect_decimal_mark([column], delimiter))


def score_text(tmp_path, text):
    path = tmp_path / "f.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return mlgate.score(path, "y", "f", time="day", series="id")


@pytest.mark.parametrize(
    "text",
    [
        VALID_CSV,
        "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
        VALID_CSV.replace("\n", "\r"),
        VALID_CSV.replace(",", "\t"),
        "sep=;\n" + VALID_CSV.replace(",", ";").replace(".", ","),
        "Forecasts of y,,,\n\n" + VALID_CSV + ",,,\n\n  \n",
        VALID_CSV.replace("id,day,y,f", " ID , Day,Y,F"),
        VALID_CSV.replace("2024-01-12", "12/01/2024").replace("2024-01-13", "13/01/2024"),
        VALID_CSV.replace("2024-01-12", "1/12/24").replace("2024-01-13", "1/13/24"),
        VALID_CSV.replace("2024-01-12", "12 Jan 2024").replace("2024-01-13", "2024/01/13"),
        VALID_CSV.replace("2024-01-", "202401"),
        VALID_CSV.replace("1.5,\n", "1.5,NA\n"),
    ],
)
def test_common_csv_dialects_give_the_same_result(tmp_path, text):
    report = score_text(tmp_path, text)
    assert report.metrics["mae"] == pytest.approx((0.5 + 1 + 2) / 3)
    assert {series.name for series in report.worst_series} == {"NA", "007", "7"}
    assert report.holdout.start == "2024-01-13T00:00:00+00:00"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            VALID_CSV.replace("2024-01-12", "01/02/2024").replace("2024-01-13", "01/03/2024"),
            "day or the month",
        ),
        (
            VALID_CSV.replace("2024-01-12", "13/01/2024").replace("2024-01-13", "01/14/2024"),
            "day or the month",
        ),
        (VALID_CSV.replace("2024-01-12", "Jan-24"), "not a full date"),
        (VALID_CSV.replace("1.5", "about 2"), "'about 2', which is not a number"),
        (VALID_CSV.replace("2024-01-", "453"), "may be a date stored as a number"),
        (VALID_CSV.replace("2024-", "24-"), "whose year may come first"),
        (VALID_CSV.replace("1.5", "inf"), "infinite"),
        (VALID_CSV.replace("2024-01-12", "2024-01-12 06:00 CET"), "abbreviation is ambiguous"),
        ("id\tday\ty\tf\na\t13.01.2024\t7.054\t7.954\n", "decimals or for thousands"),
        (VALID_CSV + "Total,,16,13\n", "day is empty"),
        (VALID_CSV + "x,2024-01-13,1\n", "not a regular table"),
        (VALID_CSV.replace("id,", "y,"), "no column id|more than once"),
        (VALID_CSV.encode("utf-16"), "Save it as CSV UTF-8"),
        ("id,day,y,f\n", "no rows"),
        ("", "no column y"),
    ],
)
def test_ambiguous_or_malformed_csv_raises(tmp_path, text, message):
    with pytest.raises(GateError, match=message):
        score_text(tmp_path, text)


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1.234", "2"], ",", [1.234, 2]),
        (["1,234.5", "2,000"], ",", [1234.5, 2000]),
        (["1.234,5", "2.000"], ";", [1234.5, 2000]),
        (["0.125", "1.234"], ";", [0.125, 1.234]),
        (["0,125", "1,234"], ";", [0.125, 1.234]),
        (["1 234 567,5", "\N{MINUS SIGN}2"], ";", [1234567.5, -2]),
        (["1E3", "+.5", "N/A"], ",", [1000, 0.5, None]),
    ],
)
def test_decimal_mark_is_inferred_from_the_entire_column(cells, delimiter, expected):
    assert read_numbers(cells, delimiter).to_pylist() == expected


@pytest.mark.parametrize(
    ("cells", "delimiter"), [(["1,234", "5"], ","), (["1.234", "5"], ";"), (["1.230", "5"], "\t")]
)
def test_ambiguous_decimal_mark_raises(cells, delimiter):
    with pytest.raises(GateError, match="decimals or for thousands"):
        read_numbers(cells, delimiter)


def test_naive_timestamp_is_utc_even_after_one_with_an_offset():
    times = to_timestamps(pa.chunked_array([["2024-01-01T05:00+05:00", "2024-01-01 00:00"]]), "t")
    assert times.to_pylist() == [pd.Timestamp("2024-01-01", tz="UTC")] * 2


@pytest.mark.parametrize(
    "time", ["Sat Jan 13 2024 12:00:00 GMT+0100 (Central European Time)", "2024-01-13 12:00 UTC+1"]
)
def test_positive_gmt_offset_is_east_of_utc(tmp_path, time):
    report = score_text(tmp_path, f"id,day,y,f\na,{time},1,2\n")
    assert report.holdout.start == "2024-01-13T12:00:00+01:00"


def test_files_in_a_directory_may_have_different_dtypes(tmp_path):
    pd.DataFrame({"y": [1], "f": [2]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"y": [1.5], "f": [2]}).to_parquet(tmp_path / "b.parquet")
    assert mlgate.score(tmp_path, "y", "f").metrics["mae"] == 0.75


@pytest.mark.parametrize("separator", ["\t", ";", "|"])
@pytest.mark.parametrize("prediction", ["f", "g"])
def test_decimal_mark_is_shared_by_all_columns_of_a_file(tmp_path, separator, prediction):
    text = "y f g\n1.234 1.236,0 1.236\n987 989,0 989\n"
    path = tmp_path / "f.txt"
    path.write_text(text.replace(" ", separator))
    assert mlgate.score(path, "y", prediction).metrics["mae"] == 2


@pytest.mark.parametrize(
    ("encoding", "line_number"), [("cp1252", 842), ("utf-16", 1), ("utf-16-le", 1), ("utf-32", 1)]
)
def test_non_utf8_encoding_error_names_line_and_remedy(tmp_path, encoding, line_number):
    name = "Malmö" if encoding == "cp1252" else "Lund"
    text = VALID_CSV + "a,2024-01-13,1,1\n" * 836 + f"{name},2024-01-13,1,1\n"
    message = f"line {line_number} has bytes of another encoding or format. Save it as CSV UTF-8"
    with pytest.raises(GateError, match=message):
        score_text(tmp_path, text.encode(encoding))


def test_utc_offsets_preserve_local_time(tmp_path):
    days = pd.date_range("2024-03-20", periods=28, tz="Australia/Sydney")  # +11:00, then +10:00.
    frame = pd.DataFrame({"t": days, "y": 0, "f": 1 + 49 * (days.day_name() == "Monday")})
    path = tmp_path / "f.csv"
    frame.to_csv(path)
    monday_slices = [{"by": "weekday", "values": "Monday", "max_mae": 5}]
    report = mlgate.score(path, "y", "f", time="t", slices=monday_slices)
    assert (report.failures[0].value, report.holdout.end) == (50, "2024-04-16T00:00:00+10:00")

    pd.concat([frame, frame.assign(t=days.tz_convert("Asia/Tokyo"))]).to_csv(path)
    assert mlgate.score(path, "y", "f", time="t").metrics["mae"] == 8
    with pytest.raises(GateError, match="needs one time zone"):
        mlgate.score(path, "y", "f", time="t", slices=monday_slices)
