"""Meta-World's scripted experts as operators: each is a little noisy, and some have a planted flaw."""

import numpy as np

HAND, GRIP, OBJECT, GOAL = slice(0, 3), 3, slice(4, 7), slice(36, 39)
MAX_STEPS = 300


class Operator:
    """A good one. A flaw changes what the expert sees, what the hand does, or when the take ends."""

    succeeds = True

    def __init__(self, expert, random, steps):
        """`steps` is how long the expert alone takes."""
        self.expert, self.random, self.steps = expert, random, steps
        self.pace, self.tremor = random.uniform(0.75, 1), np.zeros(3)

    def act(self, seen, step):
        action = np.clip(self.expert.get_action(seen.copy()), -1, 1)
        self.tremor = 0.8 * self.tremor + self.random.normal(0, 0.04, 3)
        action[HAND] = action[HAND] * self.pace + self.tremor
        return action

    def stops(self, step, steps_since_success):
        return steps_since_success > 4 if self.succeeds else step > self.steps / self.pace + 8

    def moment(self, earliest, latest):
        return int(self.steps * self.random.uniform(earliest, latest))

    def direction(self):
        angle = self.random.uniform(0, 2 * np.pi)
        return np.array([np.cos(angle), np.sin(angle), 0])


class Pauses(Operator):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        starts = (self.moment(0.1, 0.4), self.moment(1, 1.3))
        self.paused = {start + n for start in starts for n in range(self.random.integers(15, 40))}

    def act(self, seen, step):
        action = super().act(seen, step)
        action[HAND] *= step not in self.paused
        return action


class Shaky(Operator):
    def act(self, seen, step):
        action = super().act(seen, step)
        action[HAND] += self.random.normal(0, 0.6, 3)
        return action


class Misplaces(Operator):
    succeeds = False

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.error = self.direction() * self.random.uniform(0.1, 0.18)

    def act(self, seen, step):
        """Once the object moves, the operator sees the whole scene shifted, and so aims beside the goal."""
        self.start = seen[OBJECT].copy() if step == 0 else self.start
        seen = seen.copy()
        if np.linalg.norm(seen[OBJECT] - self.start) > 0.02:
            seen[HAND], seen[OBJECT] = seen[HAND] - self.error, seen[OBJECT] - self.error
        return super().act(seen, step)


class Drops(Operator):
    succeeds = False

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.at, self.last = self.moment(0.7, 0.85), None

    def act(self, seen, step):
        self.last = super().act(seen, step) if step <= self.at else np.append(0.9 * self.last[HAND], -1)
        return self.last.copy()


class GivesUp(Operator):
    succeeds = False

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.at = self.moment(0.5, 0.8)

    def act(self, seen, step):
        self.home = seen[HAND].copy() if step == 0 else self.home
        return super().act(seen, step) if step < self.at else np.append(10 * (self.home - seen[HAND]), -1)


class Misses(Operator):
    """Grasps beside the object, and goes on as if it had been caught."""

    succeeds = False

    def act(self, seen, step):
        if step == 0:
            self.believed, self.closed_for = seen[OBJECT] + 0.07 * self.direction(), 0
        if self.closed_for > 12:
            self.believed = self.believed + seen[HAND] - self.hand
        seen, self.hand = seen.copy(), seen[HAND].copy()
        seen[OBJECT] = self.believed
        action = super().act(seen, step)
        self.closed_for += action[GRIP] > 0.05
        return action


class Detours(Operator):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.at, self.way = self.moment(0.05, 0.3), self.direction() + np.array([0, 0, 0.3])

    def act(self, seen, step):
        action = super().act(seen, step)
        action[HAND] = self.way if self.at <= step < self.at + 22 else action[HAND]
        return action


class Wavers(Operator):
    """Goes back again and again on the way to the object."""

    def act(self, seen, step):
        action = super().act(seen, step)
        is_approaching = action[GRIP] <= 0.05
        action[HAND] *= -0.8 if is_approaching and step % 17 > 11 else 1
        return action


DEVELOPED_ON = (Pauses, Shaky, Misplaces, Drops)
HELD_OUT = (GivesUp, Misses, Detours, Wavers)
