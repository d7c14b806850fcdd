"""Loading a model, sampling from it and scoring with it. Each fast path is tested equal to the plain one."""
