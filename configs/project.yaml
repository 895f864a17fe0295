# yaml-language-server: $schema=../docs/config.schema.json
# The example: next-hour taxi pickups in each zone of New York. See docs/configuration.md.
features:
  training_dataset_path: data/labels.parquet
  timestamp_column: event_timestamp

feast:
  repo_path: feature_repo
  feature_service: demand_forecast

mlflow:
  # With no tracking_uri, it is MLFLOW_TRACKING_URI, or else mlflow.db in the project's root.
  registered_model_name: nyc_taxi_demand_forecaster

training:
  target_column: next_hour_pickup_count
  test_size: 0.2

evaluation:
  max_mae: 5.0
  max_rmse: 15.0
  season: 168  # Seasonal naive, and the scale of MASE, use the same hour last week.
  horizon: 1
  cost: {over: 1.0, under: 6.0, currency: USD}  # Made-up prices of an idle cab and a lost fare.
  baseline: {metric: mae, min_improvement: 5%}
  champion: {metric: mae, max_regression: 2%}
  slices:
    - {by: pickup_location_id, min_rows: 100, min_mean_actual: 10, max_wape: 60%}
  aggregates:
    - {by: borough, max_wape: 20%}
    - {max_wape: 10%, champion: {max_regression: 2%}}  # The city's total.
