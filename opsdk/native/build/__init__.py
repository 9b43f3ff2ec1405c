"""Building a shared library: the compiler, the build cache, prebuilt packs and the loader."""
