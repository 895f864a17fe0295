evaluation:
  baseline:
    min_improvement: 5%
  champion: {}
  horizon: 1
  known_in_advance:
  - x
  max_mae: 5
  max_rmse: 15
feast:
  features:
  - stats:x
  repo_path: repo
features:
  training_dataset_path: labels.parquet
mlflow:
  registered_model_name: sales
  tracking_uri: sqlite:///mlflow.db
training:
  target_column: sales
  test_size: 0.2
