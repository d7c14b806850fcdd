"""One run: its settings, its starting policy, training, evaluation, and the folder that it leaves."""
