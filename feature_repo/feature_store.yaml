project: nyc_taxi
provider: local
registry: data/registry.db
offline_store:
  type: mlgate.features.store.AsOfOfflineStore
online_store:
  type: sqlite
  path: data/online_store.db
entity_key_serialization_version: 3
