"""The export formats: one module each, with its writer and its reader."""
