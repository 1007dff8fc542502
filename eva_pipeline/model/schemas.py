"""The pandera schemas of a dataset's episode rows and of its tables, made from what it declares.

`catalog/rules.py` passes what is plainly valid without loading these, so a new check goes there too.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from eva_pipeline.base.documents import Row
from eva_pipeline.base.signals import keeping_ctrl_c
from eva_pipeline.model import forms, layout
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.forms import Form
from eva_pipeline.model.info import NUMBERING, Info
from eva_pipeline.model.row import EpisodeRow, Quality, Verdict, normal_word
from eva_pipeline.model.source import Source

with keeping_ctrl_c():
    import pandera.polars as pandera
    import polars as pl
    from pandera.errors import SchemaErrorReason, SchemaErrors

ESSENTIAL_COLUMNS = ("episode_index", "index")
NUMBERS = [f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)]
TYPES = {name.lower(): getattr(pl, name) for name in (*NUMBERS, "Float16", "Float32", "Float64")} | {
    "bool": pl.Boolean,
    "string": pl.String,
    "binary": pl.Binary,
    "image": pl.UInt8,
}


def row_schema(info: Info) -> pandera.DataFrameSchema:
    """A check's `error` is the cause that the user reads, with {} standing for the offending value."""

    def one_of(name: str, words: type[Verdict | Quality]) -> pandera.Column:
        error = f"{name} is {{}}, not {' or '.join(words)}"
        return pandera.Column(
            pl.String, pandera.Check.isin(list(map(str, words)), error=error), nullable=True
        )

    declared = pandera.Check(
        lambda data: data.lazyframe.select(
            pl.col(data.key).list.set_difference(info.cameras).list.len() == 0
        ),
        error="video_keys names a camera that info.json does not declare",
    )
    return pandera.DataFrameSchema(
        {
            "qc_verdict": one_of("qc_verdict", Verdict),
            "quality": one_of("quality", Quality),
            "video_keys": pandera.Column(pl.List(pl.String), declared),
        }
    )


def table_schema(info: Info) -> pandera.DataFrameSchema:
    """A column for each declared feature that is no video, with its type and its shape."""
    columns = {name: pandera.Column(nullable=True) for name in (*ESSENTIAL_COLUMNS, *NUMBERING)}
    for name, feature in info.features.items():
        if forms.declared_dtype(feature) not in ("video", None):
            dtype = _polars_type(forms.declared_dtype(feature), forms.declared_shape(feature))
            # A video that was decoded into the episode's file may be one that its row leaves out.
            columns[name] = pandera.Column(dtype, nullable=True, required="decoded_from" not in feature)
    return pandera.DataFrameSchema(columns)


def row_findings(source: Source) -> Iterator[Finding]:
    rows = source.rows
    words = {name: [normal_word(row.fields.get(name)) for row in rows] for name in ("qc_verdict", "quality")}
    frame = pl.DataFrame(
        words | {"video_keys": list(map(_listed_cameras, rows))},
        {"qc_verdict": pl.String, "quality": pl.String, "video_keys": pl.List(pl.String)},
    )
    try:
        row_schema(source.info).validate(frame, lazy=True)
    except SchemaErrors as errors:
        for position, column, cause in errors.failure_cases.select("index", "column", "check").rows():
            row = rows[position]
            place = layout.REVIEWS if row.review.get(column) == row.fields[column] else source.list_file
            detail = cause.format(repr(frame[column][position]))
            yield Finding(Code.INVALID_METADATA, place, detail, (row.index,))


def table_faults(info: Info, stored: Mapping[str, Form]) -> Iterator[tuple[Code, str]]:
    """The faults of every table that is stored so. A frame with no rows stands for them all."""
    retyped: dict[tuple[str, str], list[str]] = defaultdict(list)
    frame = pl.DataFrame(schema={name: _polars_type(*form) for name, form in stored.items()})
    try:
        table_schema(info).validate(frame, lazy=True)
    except SchemaErrors as errors:
        for error in errors.schema_errors:
            if error.reason_code is SchemaErrorReason.COLUMN_NOT_IN_DATAFRAME:
                name = error.failure_cases
                is_promised = name in info.features or name in ESSENTIAL_COLUMNS
                yield Code.MISSING_COLUMN if is_promised else Code.NO_FRAME_COLUMN, f"the table lacks {name}"
            else:
                name = error.schema.name
                for code, detail in _departures(name, info.features[name], stored[name]):
                    if code is Code.DTYPE_MISMATCH:
                        retyped[info.features[name]["dtype"], stored[name].dtype].append(name)
                    else:
                        yield code, detail
    for (declared, real), names in retyped.items():
        yield Code.DTYPE_MISMATCH, f"declared {declared} but stored as {real}: {', '.join(names)}"
    if undeclared := [name for name in stored if name not in info.features]:
        yield Code.UNDECLARED_COLUMN, f"not among the features: {', '.join(undeclared)}"


def _polars_type(dtype: str | None, shape: tuple[int | None, ...] | None) -> pl.DataType:
    element = TYPES.get(dtype or "", pl.Null)()
    if shape is None:
        return pl.List(element)
    sizes = tuple(size or 0 for size in shape)  # An open size fits no table here, and is excused below.
    return element if sizes == (1,) else pl.Array(element, sizes)


def _departures(name: str, feature: Row, stored: Form) -> Iterator[tuple[Code, str]]:
    """Why a column is not of its declared type. Some differences, such as an open size, are no fault."""
    dtype, shape = forms.declared_dtype(feature), forms.declared_shape(feature)
    other_type = f"{name} is declared {feature['dtype']} but stored as {stored.dtype}"
    stored_shape = list(stored.shape) if stored.shape else "rows of several widths"
    other_shape = f"{name} is declared {feature.get('shape')} but stored as {stored_shape}"
    if dtype == "image":
        if shape and not forms.picture_fits(shape, stored.shape or ()):
            yield Code.WIDTH_MISMATCH, other_shape
    elif dtype in TYPES and stored.dtype:
        if forms.is_numeric(dtype) and stored.dtype in ("string", "binary", "object"):
            yield Code.WRONG_TYPE, other_type
            return
        if stored.dtype not in (dtype, "number"):
            yield Code.DTYPE_MISMATCH, other_type
        if forms.is_numeric(dtype) and shape and not forms.shape_fits(shape, stored.shape):
            yield Code.WIDTH_MISMATCH, other_shape


def _listed_cameras(row: EpisodeRow) -> list[str]:
    listed = row.fields.get("video_keys") or []
    return [str(key) for key in listed] if isinstance(listed, list) else [repr(listed)]
