"""The command line, and the commands that are about the kit itself."""
