"""What an author says of an op: its slots, attrs, inference, kernels and gradient."""
