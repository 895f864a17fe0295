"""Loading and validating the YAML configuration."""

import json
import re

import pytest

import mlgate
from mlgate import GateError, load_config
from mlgate.config.loading import load_policy
from mlgate.config.yaml_document import MAX_BYTES
from tests.support.project import CHECKOUT

BASE_YAML = """\
features: {training_dataset_path: data/labels.parquet}
mlflow: {registered_model_name: m}
training: {target_column: y, test_size: 0.2}
"""


@pytest.fixture
def load_yaml(tmp_path):
    def load_yaml(text, name="project.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return load_config(path)

    return load_yaml


@pytest.mark.parametrize(
    ("evaluation", "message"),
    [
        ("{max_mea: 1}", "evaluation.max_mea is not a setting. Did you mean max_mae?"),
        ("{Max_MAE: 1}", "Did you mean max_mae?"),
        ("{max_mae: 1, max_mae: 9}", "line 4: max_mae is given twice"),
        ("{max_mae: .nan}", "evaluation.max_mae is '.nan', which is not a number"),
        ("{max_mae: nan}", "should be a finite number"),
        ("{max_mae: inf}", "should be a finite number"),
        ("{max_mae: true}", "not a number"),
        ("{max_mae: '5,5'}", "not a number"),
        ("{max_mae: -1}", "greater than or equal to 0"),
        ("{max_mae: , max_rmse: 3}", "evaluation.max_mae has no value"),
        ("{season: 7}", "evaluation has no limit"),
        ("{max_mape: 5}", "5 means 500%. Write 5% or 500%"),
        ("{max_mape: nan%}", "evaluation.max_mape"),
        ("{min_auc: 0.8}", "min_auc is not a setting. mlgate has no classification metrics"),
        ("{max_log_loss: 0.8}", "no classification metrics"),
        ("{champion: {metric: roc_auc}}", "no classification metrics"),
        ("{max_mae: 1, test_size: 3d}", "test_size has no effect here. Indent it under training"),
        (
            "{max_mae: 1}\nengine: {season: 7}",
            "engine.season has no effect here. Indent it under ev",
        ),
        (
            "{max_mae: 1}\ntracking_uri: x",
            "tracking_uri has no effect here. Indent it under mlflow",
        ),
        ("{max_mae: 1, horizon: 0}", "evaluation.horizon is '0'"),
        ("{max_cost: 1}", "Set evaluation.cost too"),
        ("{champion: {metric: r2}}", "evaluation.champion.metric cannot be r2"),
        ("{slices: [{by: zone}]}", "evaluation.slices[0] has no limit"),
        (
            "{slices: [{by: z, max_wap: 1}]}",
            "slices[0].max_wap is not a setting. Did you mean max_wape",
        ),
        ("{max_mae: 1, timezone: Mars/Olympus}", "IANA name"),
        ("{max_mae: 1}\nmax_rmse: 3", "max_rmse has no effect here. Indent it under evaluation"),
        ("{max_mae: 1}\nchampion: {max_regression: 0}", "champion has no effect here"),
        ("{max_mae: 1}\nbaseline: {metric: mae}", "baseline has no effect here"),
        ("{max_mae: 1}\nrequire_train_end: true", "require_train_end has no effect here"),
        ("{max_mae: 1}\nfilter_by_created_timestamp: true", "Indent it under feast"),
        ("{max_mae: 1}\nengine: {typ: spark}", "Did you mean type?"),
        ("{max_mae: 1}\nfeast: {features: [x]}", "Write it as view:feature"),
        ("{max_mae: 1}\nfeast: {features: ['v:x'], feature_service: s}", "Keep one"),
        ("{max_mae: 1}\nfaest: {}", "Did you mean feast?"),
        ("{max_mae: [1", "cannot be read as YAML"),
    ],
)
def test_invalid_setting_error_names_the_key_and_remedy(load_yaml, evaluation, message):
    with pytest.raises(GateError, match=re.escape(message)):
        load_yaml(f"{BASE_YAML}evaluation: {evaluation}")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("name: m", "name: m, tracking_url: x", "Did you mean tracking_uri?"),
        ("size: 0.2", "size: 0.2, test_start: 2024-01-01", "exactly one of"),
        (", test_size: 0.2", "", "exactly one of"),
        ("test_size: 0.2", "test_start: 01/02/2024", "Write it as 2024-03-18"),
        ("target_column: y, ", "", "training.target_column is missing"),
        ("y,", "y, weight_column: w,", "training.weight_column has no effect"),
        ("y,", "y, horizon: 7,", "training.horizon has no effect here. Indent it under evaluation"),
        ("y,", "y, revision_column: r,", "Indent it under features"),
        ("y,", "y, batch_rows: 5,", "Indent it under engine"),
    ],
)
def test_sections_shared_with_other_stages_are_validated(load_yaml, old, new, message):
    with pytest.raises(GateError, match=re.escape(message)):
        load_yaml(BASE_YAML.replace(old, new) + "evaluation: {max_mae: 1}")


def test_keys_of_other_pipeline_stages_are_ignored(load_yaml):
    other_sections = "serving: {port: !ENV 80}\nbaseline: {model: arima}\nevaluation: {max_mae: 1}"
    text = BASE_YAML.replace("y,", "y, epochs: 3, val_size: 0.1,")
    text = text.replace("m}", "m, registered_model_tags: {}}")
    config = load_yaml(text + other_sections)
    assert config.evaluation.max_mae == 1


def test_other_stages_may_have_generic_keys_and_copies_of_settings(load_yaml):
    text = BASE_YAML.replace("y,", "y, type: xgboost, features: [x], horizon: 3,")
    assert load_yaml(f"{text}evaluation: {{max_mae: 1, horizon: 7}}").evaluation.horizon == 7


def test_yaml_scalars_are_not_implicitly_converted(load_yaml):
    rule = "{by: country, values: [NO, 007, 1:30], max_wape: 12%}"
    config = load_yaml(
        f"{BASE_YAML}shared: &s {{max_mae: 010}}\nevaluation: {{<<: *s, slices: [{rule}]}}"
    )
    assert config.evaluation.max_mae == 10
    assert config.evaluation.slices[0].values == ["NO", "007", "1:30"]
    assert config.evaluation.slices[0].max_wape == 0.12


@pytest.mark.parametrize(("name", "root"), [("configs/a.yaml", ""), ("other/a.yaml", "other")])
def test_paths_resolve_relative_to_project_root(load_yaml, tmp_path, name, root):
    assert load_yaml(f"{BASE_YAML}evaluation: {{max_mae: 1}}", name).resolve_path("x") == str(
        tmp_path / root / "x"
    )


def test_policy_digest_depends_on_values_not_formatting(load_yaml):
    def compute_digest(evaluation):
        return load_yaml(f"{BASE_YAML}evaluation: {evaluation}").policy_digest

    assert compute_digest("{max_wape: 0.1}") == compute_digest(
        "{max_wape: 10%, missing_features: score}\nengine: {batch_rows: 9}"
    )
    assert compute_digest("{max_wape: 0.1}") != compute_digest("{max_wape: 0.2}")
    assert compute_digest("{max_wape: 0.1}") != compute_digest(
        "{max_wape: 0.1, max_missing_features: 5%}"
    )
    assert compute_digest("{max_wape: 0.1}") != compute_digest("{max_wape: 0.1, champion: {}}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * (MAX_BYTES + 1), "over the limit of 256 KiB"),
        ("a: &a [*a]", "expands to over"),
        (
            "a0: &a0 [x]\n"
            + "".join(
                f"a{level + 1}: &a{level + 1} [{f'*a{level},' * 9}]\n" for level in range(12)
            ),
            "expands to over",
        ),
        ("a: " + "[" * 50_000, "cannot be read as YAML"),
        ("", "has no sections"),
    ],
    ids=["large", "cycle", "aliases", "deep", "empty"],
)
def test_oversized_or_empty_yaml_is_rejected(load_yaml, text, message):
    with pytest.raises(GateError, match=message):
        load_yaml(text)


def test_published_json_schema_matches_config_model():
    published = json.loads((CHECKOUT / "docs" / "config.schema.json").read_text())
    assert published == mlgate.Config.model_json_schema(), "Run `mlgate schema` to rewrite it."


def test_load_policy_rejects_top_level_limit():
    with pytest.raises(GateError, match="max_rmse has no effect here"):
        load_policy({"evaluation": {"max_mae": 1}, "max_rmse": 1}, {})


def test_load_policy_is_the_same_for_config_object_and_path(load_yaml, tmp_path):
    rules = "{max_smape: 150%, max_mape: 1234.56%, slices: [{by: a, max_wape: 110%}]}"
    config = load_yaml(f"{BASE_YAML}evaluation: {rules}")
    assert (
        load_policy(config, {}) == load_policy(tmp_path / "project.yaml", {}) == config.evaluation
    )
    assert load_policy(config, {"season": 7}).max_smape == 1.5


def test_accepted_digests_include_each_stricter_policy(load_yaml):
    optional_train_end = "evaluation: {max_mae: 1, require_train_end: false}\n"
    unfiltered_features = "feast: {filter_by_created_timestamp: false}\n"
    stricter_policies = [optional_train_end, "evaluation: {max_mae: 1}\n" + unfiltered_features]
    digests = {load_yaml(BASE_YAML + policy).policy_digest for policy in stricter_policies}
    assert (
        digests <= load_yaml(BASE_YAML + optional_train_end + unfiltered_features).accepted_digests
    )


@pytest.mark.parametrize(
    "template", ["{max_mae: 1, champion: {%s}}", "{slices: [{by: a, champion: {%s}}]}"]
)
def test_unset_metric_and_mae_accept_only_their_earlier_common_digest(load_yaml, template):
    unset = load_yaml(f"{BASE_YAML}evaluation: {template % ''}")
    explicit = load_yaml(f"{BASE_YAML}evaluation: {template % 'metric: mae'}")
    [earlier_digest] = unset.accepted_digests & explicit.accepted_digests
    assert unset.accepted_digests == {unset.policy_digest, earlier_digest}
    assert explicit.accepted_digests == {explicit.policy_digest, earlier_digest}
    assert len({unset.policy_digest, explicit.policy_digest, earlier_digest}) == 3
