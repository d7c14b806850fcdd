"""`make bench`: each of the kit's paths beside its stock peer, in turn, on the same work."""
