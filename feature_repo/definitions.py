"""The example's features. A row with timestamp t contains only values known when hour t begins."""

from datetime import timedelta

from feast import Entity, FeatureService, FeatureView, Field, FileSource, ValueType
from feast.types import Float64, Int64

zone = Entity(name="zone", join_keys=["pickup_location_id"], value_type=ValueType.INT64)

hourly_demand = FeatureView(
    name="hourly_demand",
    entities=[zone],
    ttl=timedelta(minutes=59),  # A missing hour must not be filled from an earlier one.
    schema=[
        Field(name="pickups_last_hour", dtype=Float64),
        Field(name="pickups_two_hours_ago", dtype=Float64),
        Field(name="pickups_same_hour_yesterday", dtype=Float64),
        Field(name="pickups_same_hour_last_week", dtype=Float64),
        Field(name="pickups_hour_before_last_week", dtype=Float64),
        Field(name="mean_pickups_last_day", dtype=Float64),
    ],
    source=FileSource(path="data/hourly_demand.parquet", timestamp_field="event_timestamp"),
)

calendar = FeatureView(
    name="calendar",
    entities=[],
    ttl=timedelta(minutes=59),
    schema=[Field(name="hour_of_day", dtype=Int64), Field(name="day_of_week", dtype=Int64)],
    source=FileSource(path="data/calendar.parquet", timestamp_field="event_timestamp"),
)

demand_forecast = FeatureService(name="demand_forecast", features=[hourly_demand, calendar])
