"""RLDS, as `tfds.builder_from_directory` reads it. Each episode is one record, in a shard of its own."""

from eva_pipeline.formats.rlds.description import finalize
from eva_pipeline.formats.rlds.reading import open_source
from eva_pipeline.formats.rlds.writing import fidelity, jobs

__all__ = ["fidelity", "finalize", "jobs", "open_source"]
