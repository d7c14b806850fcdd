"""Mini-World: generated PySpark tasks. docs/tasks.md describes it."""
