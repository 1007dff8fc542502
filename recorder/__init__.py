"""The recorder: a process of its own that turns a robot's stream into raw LeRobot v2.1 episodes."""
