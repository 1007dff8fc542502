"""Has the plugins work out their columns, and gives those to the episodes as one more edit."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from eva_pipeline.base.arrays import Array, array_digest, pack, unpack
from eva_pipeline.base.documents import Row
from eva_pipeline.base.errors import SettingsError
from eva_pipeline.base.fingerprint import value_sha256
from eva_pipeline.base.workers import Workers
from eva_pipeline.catalog.cache import cache_path, load, store
from eva_pipeline.catalog.editing import added_column_path, edited
from eva_pipeline.catalog.mix import Mix
from eva_pipeline.catalog.validation import Validation
from eva_pipeline.model.codes import Code
from eva_pipeline.model.finding import Finding
from eva_pipeline.model.forms import Form
from eva_pipeline.model.options import ExportOptions
from eva_pipeline.model.plugins import Plugin, PluginError, Plugins
from eva_pipeline.model.scan import Scan
from eva_pipeline.model.view import EpisodeView, labels_seen

DTYPES = {"f": np.float32, "i": np.int64, "u": np.int64, "b": np.bool_}


class Result(NamedTuple):
    digest: str
    form: Form


def with_added_columns(validation: Validation, options: ExportOptions, workers: Workers) -> Validation:
    source = validation.source
    of_mix = source.definition.get("columns", []) if isinstance(source, Mix) else []
    if not (names := list(dict.fromkeys([*options.columns, *of_mix]))):
        return validation
    plugins = options.plugins.columns(names)
    if taken := source.info.features.keys() & names:
        raise SettingsError(
            f"{source.name} has a column {min(taken)} already. Give the plugin's another name."
        )
    parts = [part for scan in validation.scans for part in validation.ranges.get(scan.episode.index, [scan])]
    sound = [scan for scan in parts if not any(finding.is_error for finding in scan.findings)]
    results = workers.map("Adding columns", partial(_results, options.plugins, names), sound)
    forms = {name: _commonest_form([own[place] for own in results]) for place, name in enumerate(names)}
    features = {plugin.name: _feature(plugin, forms[plugin.name]) for plugin in plugins}
    info = source.info.with_features(source.info.features | features)
    by_scan = dict(zip(map(id, sound), results, strict=True))

    def added(scan: Scan) -> Scan:
        digests, findings = {}, list(scan.findings)
        for plugin, result in zip(plugins, by_scan.get(id(scan), []), strict=False):
            if isinstance(result, Result) and result.form != forms[plugin.name]:
                usual = forms[plugin.name]
                result = plugin.wrong_result(
                    f"gave {_described(result.form)}, but for others {_described(usual)}"
                )
            if isinstance(result, Result):
                digests[plugin.name] = result.digest
            else:
                findings.append(Finding(Code.PLUGIN_FAILED, "", str(result), (scan.episode.index,)))
        episode = edited(scan.episode, info, columns=digests)
        return replace(scan, episode=episode, findings=findings, forms=scan.forms and scan.forms | forms)

    scans = list(map(added, validation.scans))
    return replace(
        validation,
        source=replace(source, info=info, episodes=[scan.episode for scan in scans]),
        scans=scans,
        ranges={index: list(map(added, own)) for index, own in validation.ranges.items()},
        unrepaired=validation.unrepaired or validation,
    )


def _results(plugins: Plugins, names: list[str], scan: Scan) -> list[Result | PluginError]:
    """The values go to the cache, from where the episode reads them. They are the same for every format."""
    episode = edited(scan.episode, **vars(scan.episode.edits.in_any_format))
    files = [fingerprint.digest for fingerprint in scan.fingerprints.values()]
    seen = [plugins.digest, files, episode.spans, repr(episode.edits), value_sha256(labels_seen(episode))]
    view, results = EpisodeView(episode), list[Result | PluginError]()
    for plugin in plugins.columns(names):
        known = cache_path(episode.root, "columns", [plugin.name, *seen])
        digest = (load(known) or b"").decode()
        if content := load(added_column_path(episode.root, digest)):
            values = unpack(content)
        else:
            try:
                values = _checked(plugin, plugin.call(view), scan)
            except PluginError as error:
                results.append(error)
                continue
            store(added_column_path(episode.root, digest := array_digest(values)), pack(values))
            store(known, digest.encode())
        results.append(Result(digest, Form(values.dtype.name, (values[0].size,))))
    return results


def _checked(plugin: Plugin, returned: object, scan: Scan) -> Array:
    try:
        values = np.asarray(returned)
    except (ValueError, TypeError):
        raise plugin.wrong_result("returned rows of unequal length") from None
    if values.dtype.kind not in DTYPES:
        raise plugin.wrong_result(f"returned {returned!r:.40}, not numbers")
    if values.ndim not in (1, 2) or len(values) != scan.length or not values.size:
        raise plugin.wrong_result(
            f"returned the shape {values.shape}, not ({scan.length},) or ({scan.length}, N)"
        )
    if plugin.channel_names and len(plugin.channel_names) != values[0].size:
        raise plugin.wrong_result(f"has {len(plugin.channel_names)} names for {values[0].size} values")
    with np.errstate(over="ignore"):
        values = values.astype(DTYPES[values.dtype.kind])
    if not np.isfinite(values).all() and not scan.non_finite:
        raise plugin.wrong_result("returned NaN or infinity")
    return values.ravel() if values[0].size == 1 else values


def _commonest_form(results: Sequence[Result | PluginError]) -> Form:
    forms = Counter(result.form for result in results if isinstance(result, Result))
    return max(forms, key=forms.__getitem__, default=Form("float32", (1,)))


def _feature(plugin: Plugin, form: Form) -> Row:
    names = list(plugin.channel_names) if plugin.channel_names else None
    return {"dtype": form.dtype, "shape": list(form.shape or [1]), "names": names}


def _described(form: Form) -> str:
    return f"{math.prod(form.shape or ())} {form.dtype} a frame"
