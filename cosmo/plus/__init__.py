"""The kit's own extension."""
