"""The recipes in docs/architecture.md, each applied to a copy of the source."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.frames import create_panel
from tests.support.project import CHECKOUT


def apply_recipe(title, directory, settings):
    """Append each code block of the recipe to the file that the text before it links to."""
    page = (CHECKOUT / "docs" / "architecture.md").read_text()
    recipe = page.split(f"## {title}")[1].split("\n## ")[0]
    shutil.copytree(CHECKOUT / "src", directory, dirs_exist_ok=True)
    for link, block in re.findall(r"(?s)\(\.\./src/(\S+\.py)\)|```python\n(.*?)```", recipe):
        if link:
            path = directory / link
            continue
        # In `TABLE = (..., entry)`, the ellipsis represents the existing entries.
        block = re.sub(r"(\w+) = \(\s*\.\.\.", r"\1 = (*\1", block)
        block = re.sub(r"(\w+) = \{\.\.\.", r"\1 = {**\1", block)
        path.write_text(f"{path.read_text()}\n{block}")

    create_panel().to_parquet(directory / "f.parquet")
    (directory / "gate.yaml").write_text(json.dumps({"evaluation": settings}))
    options = "--actual y --prediction f --time t --series id --config gate.yaml --output reports"
    command = [sys.executable, "-m", "mlgate", "score", "f.parquet", *options.split()]
    subprocess.run(command, cwd=directory, env=os.environ | {"PYTHONPATH": str(directory)})
    return json.loads((directory / "reports" / "report.json").read_text())


def group_errors_by_series():
    rows = create_panel().dropna()
    return (rows["y"] - rows["f"]).groupby(rows["id"])


def get_slice_values(report):
    return {
        slice_result["name"]: slice_result["value"] for slice_result in report["slices"][0]["worst"]
    }


def test_metric_recipe_adds_a_working_metric(tmp_path):
    settings = {"horizon": 1, "baseline": {"metric": "shortfall"}}
    settings["slices"] = [{"by": "series", "max_shortfall": 0}]
    report = apply_recipe("Adding a metric", tmp_path, settings)
    expected = group_errors_by_series().apply(lambda error: error.clip(lower=0).mean())
    assert report["metrics"]["shortfall"] == pytest.approx(expected.mean())
    assert get_slice_values(report) == pytest.approx(expected.to_dict())
    assert "Shortfall" in (tmp_path / "reports" / "report.html").read_text()


def test_check_recipe_adds_a_working_check(tmp_path):
    settings = {"max_miss_ratio": 9, "slices": [{"by": "series", "max_miss_ratio": 1}]}
    report = apply_recipe("Adding a check", tmp_path, settings)
    expected = group_errors_by_series().apply(
        lambda error: (error**2).mean() ** 0.5 / error.abs().mean()
    )
    assert [(check["id"], check["status"]) for check in report["checks"][:2]] == [
        ("max_miss_ratio", "passed"),
        ("max_miss_ratio[series]", "failed"),
    ]
    assert get_slice_values(report) == pytest.approx(expected.to_dict())
