"""`conformance`: what a backend must do, and checking that it does."""
