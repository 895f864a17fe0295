"""The Parquet file that `predictions=` writes."""

import pandas as pd
import pytest

from mlgate import GateError
from tests.support.project import TEST_START, TIME


def test_predictions_writer_writes_all_scored_rows_to_one_file(project):
    project.register_champion("return rows['x'] + 2").register("return rows['x'] + 1")
    project.set("engine", batch_rows=100)
    file = project.root / "out" / "rows.parquet"
    file.parent.mkdir()
    for _ in range(2):
        project.evaluate(predictions=file)
    expected = project.rows.query(f"{TIME} >= @TEST_START", local_dict={"TEST_START": TEST_START})
    expected = expected.assign(candidate=expected["x"] + 1, champion=expected["x"] + 2)
    written = pd.read_parquet(file).sort_values([TIME, "shop"], ignore_index=True)
    assert list(written) == ["shop", TIME, "sales", "candidate", "champion", "x"]
    pd.testing.assert_frame_equal(written, expected[list(written)].reset_index(drop=True))
    assert set(project.root.rglob("*.parquet")) == {
        file,
        project.root / "labels.parquet",
        project.repo / "stats.parquet",
    }


@pytest.mark.parametrize(
    ("name", "message"), [("labels.parquet", "is not a predictions file"), ("a.csv", "a.parquet")]
)
def test_predictions_writer_does_not_overwrite_other_files(project, name, message):
    project.register()
    before = project.snapshot_files()
    with pytest.raises(GateError, match=message):
        project.evaluate(predictions=project.root / name)
    assert project.snapshot_files() == before
