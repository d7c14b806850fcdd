"""Learning from a person's ratings, which is the method's link to RLHF. `teacher` says how."""
