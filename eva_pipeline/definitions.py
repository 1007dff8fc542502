"""What Dagster loads: `workspace.yaml` names this module."""

from eva_pipeline.orchestration.graph import build_definitions
from eva_pipeline.settings import load_settings

defs = build_definitions(load_settings())
