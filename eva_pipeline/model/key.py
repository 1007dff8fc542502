"""An episode's key, which comes from its content, and the one function that compares two keys."""

import re
from base64 import b64decode, b64encode
from enum import IntEnum
from sys import intern
from typing import NamedTuple, Self

import numpy as np

PREVIEW_WIDTH, PREVIEW_HEIGHT = 6, 4
# In levels of 255, for any cell of a preview. Encoding a real picture again moves one by 2 to 6.
CODEC_NOISE, OTHER_SCENE = 6, 12
SHORT_TEXT = re.compile(r"\d{1,9}:[0-9a-f]*:[0-9a-f]*:::[0-9a-f.]*")
REF_TEXT = re.compile(r"(\d{1,9})/(\d{1,9})/([^/]+)(?:/(.+))?")


class Match(IntEnum):
    ANOTHER = 0
    DOUBTFUL = 1
    SAME = 2


class CameraKey(NamedTuple):
    packet: str
    """A digest of its first picture as stored. While that is the same, nothing need be decoded."""
    preview: bytes = b""
    """That picture as a few RGB cells, which survive encoding again. Empty if it was not decoded."""


class EpisodeKey(NamedTuple):
    """It has no names, so that renaming a column or a camera changes nothing."""

    length: int
    digest: str = ""
    """Of the state and the action together. Empty if the table cannot be read."""
    outline: str = ""
    """A digest of the motion's rough shape, which survives another sign, unit or zero."""
    motion: tuple[str, ...] = ()
    """The digests of the state and of the action, unless they never change."""
    columns: tuple[str, ...] = ()
    """The digests of all columns of numbers but the numbering. Empty if they are not known."""
    cameras: tuple[CameraKey, ...] = ()

    @property
    def clues(self) -> set[str]:
        """The digests that a rewritten episode may still have."""
        return {self.outline, *self.motion, *(camera.packet for camera in self.cameras)} - {""}

    def without_previews(self) -> Self:
        if not (self.cameras and any(camera.preview for camera in self.cameras)):
            return self
        return self._replace(cameras=tuple(CameraKey(camera.packet) for camera in self.cameras))

    def short(self) -> Self:
        """Enough to find the episode again, in few enough letters for a spreadsheet's cell."""
        cameras = self.without_previews().cameras
        return type(self)(self.length, self.digest, self.outline, cameras=cameras)

    def to_text(self) -> str:
        cameras = [
            f"{packet}~{b64encode(preview).decode()}" if preview else packet
            for packet, preview in self.cameras
        ]
        lists = map(".".join, (self.motion, self.columns, cameras))
        return ":".join([str(self.length), self.digest, self.outline, *lists])

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """For the text of a `short` key that has come back from a user. None for any other."""
        return cls.from_text(text) if SHORT_TEXT.fullmatch(text) else None

    @classmethod
    def from_text(cls, text: str) -> Self:
        length, digest, outline, motion, columns, cameras = text.split(":")
        own = tuple(map(_camera_from_text, _split(cameras)))
        return cls(int(length), intern(digest), intern(outline), _split(motion), _split(columns), own)


class EpisodeRef(NamedTuple):
    """An episode as it once was. Its place serves only to tell identical episodes apart."""

    key: EpisodeKey
    episode_index: int
    """In the dataset that stored it."""
    among: int
    """How many episodes that dataset had."""
    source: str | None = None
    """That dataset's name in a mix."""

    def to_text(self) -> str:
        parts = [self.episode_index, self.among, self.key.short().to_text(), *filter(None, [self.source])]
        return "/".join(map(str, parts))

    @classmethod
    def parse(cls, text: str) -> Self | None:
        match = REF_TEXT.fullmatch(text)
        key = match and EpisodeKey.parse(match[3])
        return cls(key, int(match[1]), int(match[2]), match[4]) if match and key else None


def match_keys(first: EpisodeKey, second: EpisodeKey) -> Match:
    """Whether they are of one take."""
    signals = _match_signals(first, second) if first.length == second.length else Match.ANOTHER
    return signals and min(signals, _match_cameras(first.cameras, second.cameras))


def _match_signals(first: EpisodeKey, second: EpisodeKey) -> Match:
    fewer, more = sorted((set(first.columns), set(second.columns)), key=len)
    if first.digest and first.digest == second.digest:
        return Match.SAME if fewer <= more else Match.DOUBTFUL
    if fewer <= more and set(first.motion) & set(second.motion):
        return Match.SAME  # A column that was added or removed is the state or the action.
    return Match.DOUBTFUL if first.clues & second.clues else Match.ANOTHER


def _match_cameras(first: tuple[CameraKey, ...], second: tuple[CameraKey, ...]) -> Match:
    fewer, more = sorted((first, second), key=len)
    found = {max(_match_camera(camera, other) for other in more) for camera in fewer}
    return Match.DOUBTFUL if len(found) > 1 else next(iter(found), Match.SAME)


def _match_camera(first: CameraKey, second: CameraKey) -> Match:
    if not first.preview or not second.preview or (first.packet and first.packet == second.packet):
        return Match.SAME
    ours, theirs = (
        np.frombuffer(camera.preview, np.uint8).reshape(-1, PREVIEW_HEIGHT, PREVIEW_WIDTH, 3).astype(int)
        for camera in (first, second)
    )
    if np.abs(ours - theirs).max() <= CODEC_NOISE:
        return Match.SAME
    # Labs correct exchanged red and blue, and a camera that hung upside down, in place.
    corrections = (theirs, theirs[..., ::-1], theirs[:, ::-1, ::-1])
    is_close = any(np.abs(ours - each).max() <= OTHER_SCENE for each in corrections)
    return Match.DOUBTFUL if is_close else Match.ANOTHER


def _camera_from_text(text: str) -> CameraKey:
    packet, _, preview = text.partition("~")
    return CameraKey(packet, b64decode(preview))


def _split(text: str) -> tuple[str, ...]:
    """The log and the cache have most digests twice over, so they are interned."""
    return tuple(map(intern, text.split("."))) if text else ()
