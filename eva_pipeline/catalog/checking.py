"""`check`: the findings of a dataset, or of other programs' recordings."""

from pathlib import Path
from tempfile import TemporaryDirectory

from eva_pipeline.base.errors import DatasetError, SettingsError
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.scanning import Scanner
from eva_pipeline.catalog.snapshot import read_any
from eva_pipeline.catalog.validation import validate
from eva_pipeline.formats.foreign.mapping import Mapping
from eva_pipeline.formats.foreign.source import foreign_source
from eva_pipeline.formats.foreign.survey import Survey, is_foreign
from eva_pipeline.formats.opening import refuse_a_pair
from eva_pipeline.model import layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding, merged
from eva_pipeline.model.options import Limits
from eva_pipeline.model.source_map import SourceMap


def check_dataset(
    root: Path, workers: Workers, given: SourceMap | None = None, limits: Limits | None = None
) -> list[Finding]:
    """Every problem once, errors first. It writes nothing, not even a lock file."""
    refuse_a_pair(root)
    if is_foreign(root):
        return _check_recordings(root, workers, given or SourceMap(), limits or Limits())
    require_no_map(root, given or SourceMap())
    try:
        source = read_any(root)
    except SettingsError as error:
        return [Finding(Code.INVALID_METADATA, layout.MIX, str(error))]
    except DatasetError as error:
        place = layout.MIX if layout.is_mix(root) else "meta"
        return [Finding.of_error(root, error, place, Code.INVALID_METADATA)]
    return merged(validate(source, workers, Scanner(for_writing=False)).findings)


def _check_recordings(path: Path, workers: Workers, given: SourceMap, limits: Limits) -> list[Finding]:
    mapping = Mapping.of(Survey.of(path, workers), given)
    detail = f"the files do not say what these are: {', '.join(mapping.blanks)}"
    unstated = [Finding(Code.UNSTATED, path.name, detail)] if mapping.blanks else []
    with TemporaryDirectory() as scratch:
        source = foreign_source(
            mapping.provisional(), mapping.survey.recordings, workers, Path(scratch), limits
        )
        return merged([*unstated, *validate(source, workers, Scanner(for_writing=False)).findings])


def require_no_map(root: Path, given: SourceMap) -> None:
    if given != SourceMap():
        raise SettingsError(
            f"{root} states its own fps, tasks and features. "
            "--map, --fps and --task are for HDF5 files and bags."
        )
