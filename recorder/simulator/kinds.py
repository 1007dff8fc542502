"""The kinds of node that the simulator can be, and what each holds back until it is armed."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    PLAIN = "plain"
    """It sends everything always, in the colour order of the settings."""
    ARX = "arx"
    YAM = "yam"
    FRANKA = "franka"


@dataclass(frozen=True)
class NodeBehaviour:
    never_sends: tuple[str, ...] = ()
    sends_only_armed: tuple[str, ...] = ()
    button_needs_arming: bool = False

    def withheld(self, *, is_armed: bool) -> tuple[str, ...]:
        return self.never_sends if is_armed else self.never_sends + self.sends_only_armed


BEHAVIOURS = {
    Kind.PLAIN: NodeBehaviour(),
    Kind.ARX: NodeBehaviour(sends_only_armed=("action", "eef", "action_eef")),
    Kind.YAM: NodeBehaviour(sends_only_armed=("action", "action_eef"), button_needs_arming=True),
    Kind.FRANKA: NodeBehaviour(never_sends=("action", "eef", "action_eef")),
}
