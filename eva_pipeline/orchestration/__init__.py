"""Everything that imports Dagster."""

import warnings

from dagster import PreviewWarning

# Partitioned asset checks are a preview feature. The bound on Dagster's version answers the warning.
warnings.filterwarnings("ignore", category=PreviewWarning)
