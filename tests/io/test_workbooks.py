"""Reading workbooks."""

from datetime import date

import openpyxl
import pandas as pd
import pytest

import mlgate
from mlgate import GateError
from tests.support.project import TIME

ROWS = [
    ["id", "day", "y", "f"],
    ["NA", date(2024, 1, 12), 1.5, None],
    ["NA", date(2024, 1, 13), 2.125, 2],
    ["007", date(2024, 1, 13), 4, 5],
    [7, "2024-01-13", "8", 6],
]


def create_workbook(**rows_by_sheet):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return workbook


def score_workbook(tmp_path, workbook):
    workbook.save(tmp_path / "f.xlsx")
    return mlgate.score(tmp_path / "f.xlsx", "y", "f", time="day", series="id")


def test_table_is_found_below_a_title_on_the_visible_sheet_that_has_it(tmp_path):
    indented_rows = [[None, *row] for row in [["y"], [], *ROWS]]
    workbook = create_workbook(notes=[["Simulated"]], old=ROWS[:3], data=indented_rows)
    workbook["old"].sheet_state = "hidden"
    workbook["data"].merge_cells("B1:E1")
    report = score_workbook(tmp_path, workbook)
    assert report.metrics["mae"] == pytest.approx((0.125 + 1 + 2) / 3)
    assert {series.name for series in report.worst_series} == {"NA", "007", "7"}


def test_numeric_cells_are_exact_beside_text_with_decimal_commas(tmp_path):
    rows = [["id", "day", "y", "f"], ["a", "13.01.2024", 1.234, "2,5"]]
    report = score_workbook(tmp_path, create_workbook(data=rows))
    assert report.metrics["mae"] == pytest.approx(1.266)


def test_merged_index_cells_apply_to_each_row(tmp_path):
    index = pd.MultiIndex.from_product(
        [["a", "b"], pd.date_range("2024-01-01", periods=3)], names=["id", "day"]
    )
    pd.DataFrame({"y": range(6), "f": 0}, index).to_excel(tmp_path / "f.xlsx")
    report = mlgate.score(tmp_path / "f.xlsx", "y", "f", time="day", series="id")
    assert {row.name: row.mae for row in report.worst_series} == {"a": 1, "b": 4}


def test_inexact_serial_time_is_rounded_to_the_second(tmp_path):
    workbook = create_workbook(data=[ROWS[0], ["a", 44484.79166666, 1, 2]])
    workbook["data"]["B2"].number_format = "yyyy-mm-dd hh:mm"
    assert score_workbook(tmp_path, workbook).holdout.start == "2021-10-15T19:00:00+00:00"


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"north": ROWS, "south": ROWS}, r"on several sheets \(north, south\)"),
        ({"data": [*ROWS, ["a", "2024-01-13", "#DIV/0!", 1]]}, "'#div/0!', which is not a number"),
        ({"data": [["id", "day", "actual"]]}, "has no column y"),
        ({"data": []}, "has no column y"),
        ({"data": ROWS[:1]}, "has no rows"),
    ],
)
def test_ambiguous_or_malformed_workbook_raises(tmp_path, sheets, message):
    with pytest.raises(GateError, match=message):
        score_workbook(tmp_path, create_workbook(**sheets))


def test_label_table_may_be_a_workbook(project):
    rows = project.rows.drop(columns="x").assign(**{TIME: project.rows[TIME].dt.tz_localize(None)})
    rows.to_excel(project.root / "labels.xlsx")
    project.set("features", training_dataset_path="labels.xlsx").register("return rows['x'] + 1")
    report = project.evaluate(dry_run=True)
    assert (report.metrics["mae"], report.rows.scored) == (pytest.approx(1), 100)


def test_text_file_with_a_workbook_suffix_raises(tmp_path):
    (tmp_path / "f.xlsx").write_text("y,f\n1,2\n")
    with pytest.raises(GateError, match="cannot be read as a workbook"):
        mlgate.score(tmp_path / "f.xlsx", "y", "f")
