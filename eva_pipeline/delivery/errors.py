"""The failures of an upload that are worth another attempt."""

from eva_pipeline.base.errors import DeliveryError


class LinkLost(DeliveryError):
    """The connection could not be made, broke or stalled. Another attempt may get further."""


class RateLimited(LinkLost):
    def __init__(self, message: str, wait_sec: int) -> None:
        super().__init__(message)
        self.wait_sec = wait_sec
