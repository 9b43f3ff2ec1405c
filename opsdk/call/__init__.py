"""The way through a call: bind the arguments to a signature, find its plan, and run that."""
