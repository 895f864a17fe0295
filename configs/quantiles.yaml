# yaml-language-server: $schema=../docs/config.schema.json
# The example's p10, p50 and p90 of next-hour pickups, which `make quantiles` trains and gates.
features:
  training_dataset_path: data/labels.parquet

feast:
  repo_path: feature_repo
  feature_service: demand_forecast

mlflow:
  registered_model_name: nyc_taxi_demand_forecaster_quantiles

training:
  target_column: next_hour_pickup_count
  test_size: 0.2

evaluation:
  outputs:
    quantiles: {0.1: p10, 0.5: p50, 0.9: p90}
  season: 168
  horizon: 1
  max_wql: 25%
  min_coverage: 70%
  baseline: {metric: wql, min_improvement: 5%}
