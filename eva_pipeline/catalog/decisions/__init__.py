"""The decision log: reading it, applying it to a dataset's episodes, and adding to it."""
