"""What a camera shows at the start and at the end of a take, in a few kilobytes."""

from typing import Self

import numpy as np
from PIL import Image
from pydantic import BaseModel

from eva_pipeline.base.arrays import Array
from eva_pipeline.curation.inspection.packed import Packed

VIEW_SIZE, CHANGE_SIZE, COLOURS_SIZE = (48, 36), (12, 9), (80, 60)
HUES, GREYS = 12, 3
# Of 255. Below either, a pixel has no hue to speak of.
LEAST_SATURATION, LEAST_VALUE = 90, 60
# In pixels, past the blur between two colours.
TOUCHING = 2


class Look(BaseModel, frozen=True):
    view: Packed
    """The first picture in grey."""
    sharpness: float
    """Its finest detail over its coarser."""
    change: Packed
    """Half of what each part's colour has changed by at the end."""
    hues: Packed
    """Each one's share of the picture, at the start and at the end."""
    contacts: Packed
    """How many pixels of each two colours touch, wherever they lie: at the start and at the end."""
    held_share: float | None = None

    @classmethod
    def of(cls, first: Array, last: Array, held_share: float | None = None) -> Self:
        images = [Image.fromarray(picture) for picture in (first, last)]
        start, end = (np.asarray(each.resize(CHANGE_SIZE, Image.Resampling.BOX), np.int16) for each in images)
        colours, grey = list(map(_colours, images)), images[0].convert("L")
        hues = [np.bincount(own.ravel(), minlength=HUES)[:HUES] / own.size for own in colours]
        return cls(
            view=np.asarray(grey.resize(VIEW_SIZE, Image.Resampling.BOX)),
            sharpness=_sharpness(np.asarray(grey, np.float32)),
            change=((end - start) // 2).astype(np.int8),
            hues=np.array(hues, np.float16),
            contacts=np.array(list(map(_contacts, colours)), np.uint16),
            held_share=held_share,
        )


def _colours(image: Image.Image) -> Array:
    """For each pixel its hue, or after the hues its shade of grey."""
    hsv = np.asarray(image.resize(COLOURS_SIZE, Image.Resampling.BOX).convert("HSV"), np.int32)
    hue, saturation, value = hsv.transpose(2, 0, 1)
    has_hue = (saturation >= LEAST_SATURATION) & (value >= LEAST_VALUE)
    return np.asarray(np.where(has_hue, (hue * HUES + 128) // 256 % HUES, HUES + value * GREYS // 256))


def _contacts(colours: Array) -> Array:
    """Neighbouring hues count as one here, since light shifts them."""
    kinds = HUES // 2 + GREYS
    coarse = np.where(colours < HUES, (colours + 1) // 2 % (HUES // 2), colours - HUES // 2)
    counts = np.zeros((kinds, kinds), np.int64)
    for own in (coarse, coarse.T):
        pairs = own[TOUCHING:] * kinds + own[:-TOUCHING]
        counts += np.bincount(pairs.ravel(), minlength=kinds**2).reshape(kinds, -1)
    return np.asarray((counts + counts.T)[np.triu_indices(kinds, 1)])


def _sharpness(grey: Array) -> float:
    """The strongest edges, which noise does not reach, across one pixel and across eight."""
    if min(grey.shape) <= 8:
        return 0
    fine, coarse = (np.quantile(np.abs(grey[::4, apart:] - grey[::4, :-apart]), 0.995) for apart in (1, 8))
    return float(fine / max(coarse, 1))
