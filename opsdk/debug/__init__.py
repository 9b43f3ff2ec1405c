"""Tools that watch a running program: the sanitizer, shadowing and the profiler."""
