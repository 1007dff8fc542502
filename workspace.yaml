load_from:
  - python_module:
      module_name: eva_pipeline.definitions
      # Dagster keeps a sensor's state under this name, so it must not change.
      location_name: eva_pipeline
