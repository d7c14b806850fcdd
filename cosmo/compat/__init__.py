"""What keeps programs that were written for an earlier release working. Nothing else in the kit needs it."""
