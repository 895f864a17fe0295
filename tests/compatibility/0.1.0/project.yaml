evaluation:
  baseline:
    min_improvement: 5%
  champion:
    confidence: 95%
    max_regression: 2%
  cost:
    currency: EUR
    over: 1
    under: 3
  horizon: 1
  max_mae: 5
  max_rmse: 15
  max_smape: 150%
  quantile: 0.9
  require_train_end: false
  slices:
  - by: shop
    max_wape: 60%
    min_rows: 5
feast:
  features:
  - stats:x
  filter_by_created_timestamp: false
  repo_path: repo
features:
  training_dataset_path: labels.parquet
mlflow:
  registered_model_name: sales
  tracking_uri: sqlite:///mlflow.db
training:
  target_column: sales
  test_size: 0.2
