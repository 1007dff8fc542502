"""Writes, copies and reads objects, each named by its `s3://` address."""

import io
import logging
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import BinaryIO, cast

from boto3.s3.transfer import TransferConfig

from eva_pipeline.base.errors import DeliveryError
from eva_pipeline.delivery.destinations.s3.client import CONNECTIONS, Client
from eva_pipeline.delivery.errors import LinkLost
from eva_pipeline.delivery.inventory import Copy, Stamp
from eva_pipeline.delivery.transfer import Reuse

log = logging.getLogger(__name__)

FILE_THREADS = 8
PART_BYTES = 8 * 2**20
MAX_PARTS = 10_000
# A video shard is then copied in one request.
COPY_PART_BYTES = 256 * 2**20


class S3Store:
    threads = FILE_THREADS
    block_bytes = 2**20

    def __init__(self, client: Client) -> None:
        self._s3, self._doing = client.s3, client.doing

    def listing(self, folder: str) -> dict[str, Stamp]:
        bucket, prefix = _parts(f"{folder}/")
        with self._doing(f"list {folder}"):
            pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
            return {
                each["Key"].removeprefix(prefix): Stamp(size_bytes=each["Size"], version=each.get("ETag", ""))
                for page in pages
                for each in page.get("Contents", [])
                if not each["Key"].endswith("/")  # Some servers list folders.
            }

    def reuse(self, copy: Copy, path: str) -> Reuse | None:
        bucket, key = _parts(copy.path)
        try:
            with self._doing(f"copy {copy.path}"):
                self._s3.copy(
                    {"Bucket": bucket, "Key": key},
                    *_parts(path),
                    ExtraArgs={"CopySourceIfMatch": copy.stamp.version},
                    Config=_in_parts(COPY_PART_BYTES),
                )
        except LinkLost:
            raise
        except DeliveryError:  # It has changed or been archived, or we may not read it.
            return None
        return Reuse.COPIED

    def put(self, blocks: Iterator[bytes], path: str, size_bytes: int, present_bytes: int) -> None:
        """An object is whole or absent, so none is continued."""
        config = _in_parts(max(PART_BYTES, size_bytes // MAX_PARTS + 1))
        with self._doing(f"write {path}"):
            stream = cast(BinaryIO, io.BufferedReader(_Stream(blocks)))
            self._s3.upload_fileobj(stream, *_parts(path), Config=config)

    def put_text(self, text: str, path: str) -> None:
        bucket, key = _parts(path)
        with self._doing(f"write {path}"):
            self._s3.put_object(
                Bucket=bucket,
                Key=key,
                Body=io.BytesIO(text.encode()),
                ContentType="text/plain",
                CacheControl="no-cache",
            )

    def text(self, path: str, max_bytes: int | None = None) -> str | None:
        """An object or its beginning, if it is there."""
        bucket, key = _parts(path)
        with self._doing(f"read {path}"):
            try:
                body = self._s3.get_object(Bucket=bucket, Key=key)["Body"]
            except self._s3.exceptions.NoSuchKey:
                return None
            with closing(body):
                return body.read(max_bytes).decode(errors="replace")

    def blocks(self, path: str, size_bytes: int) -> Generator[bytes]:
        bucket, key = _parts(path)
        with (
            self._doing(f"read {path}"),
            closing(self._s3.get_object(Bucket=bucket, Key=key)["Body"]) as body,
        ):
            yield from body.iter_chunks(self.block_bytes)

    def remove(self, path: str) -> None:
        bucket, key = _parts(path)
        with self._doing(f"remove {path}"):
            self._s3.delete_object(Bucket=bucket, Key=key)

    def seal(self, folder: str, written: dict[str, Stamp]) -> dict[str, Stamp]:
        """An ETag changes with the content."""
        return written

    def unfinished(self, folder: str) -> list[tuple[str, str]]:
        """The key and the id of each multipart upload under a folder."""
        bucket, prefix = _parts(f"{folder}/")
        with self._doing(f"list the unfinished parts in {folder}"):
            pages = self._s3.get_paginator("list_multipart_uploads").paginate(Bucket=bucket, Prefix=prefix)
            found = [(each["Key"], each["UploadId"]) for page in pages for each in page.get("Uploads", [])]
        return [(key, upload_id) for key, upload_id in found if key.startswith(prefix)]

    def abort_unfinished(self, folder: str) -> None:
        """Their parts show in no listing, and are paid for until they are removed."""
        bucket, _ = _parts(folder)
        try:
            for key, upload_id in self.unfinished(folder):
                with self._doing(f"remove the unfinished parts of {key}"):
                    self._s3.abort_multipart_upload(Bucket=bucket, Key=key, UploadId=upload_id)
        except LinkLost:
            raise
        except DeliveryError as error:  # Many a policy forgets these two rights.
            log.warning("Unfinished parts may stay in the bucket. %s", error)


class _Stream(io.RawIOBase):
    """Blocks as a file that cannot seek, so that the bytes that boto3 sends are those that were hashed."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _parts(path: str) -> tuple[str, str]:
    bucket, _, key = path.removeprefix("s3://").partition("/")
    return bucket, key


def _in_parts(part_bytes: int) -> TransferConfig:
    threads = CONNECTIONS // FILE_THREADS
    config = TransferConfig(part_bytes, threads, part_bytes, preferred_transfer_client="classic")
    config.max_in_memory_upload_chunks = threads
    return config
