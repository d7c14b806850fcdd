"""Results in plain words, for the report, the notebooks and the README. Every number in a sentence is computed."""
