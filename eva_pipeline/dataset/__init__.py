"""LeRobot datasets on disk: layout, metadata, tables, video, statistics and validation."""
