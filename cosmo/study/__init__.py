"""What the experiments' notebooks build on: making many runs, reading them as data frames, and judging them."""
