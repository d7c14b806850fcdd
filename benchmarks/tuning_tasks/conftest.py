"""160 small functions in HumanEval's style, on which the defaults of `cosmo train` are chosen.

They are model-written, and no study scores them, so tuning here leaves the benchmarks unseen. The folder is laid out
as a user's own code: `cosmo train --tasks benchmarks/tuning_tasks`.
"""
