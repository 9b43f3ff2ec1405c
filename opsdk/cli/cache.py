"""Show, trim or clear the cache of compiled kernels."""

import argparse

from opsdk.cli.output import add_json_option, print_json
from opsdk.native.build import cache
from opsdk.tables import readable_size


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=["info", "trim", "clear"],
        default="info",
        help="trim removes the least recently used entries beyond OPSDK_CACHE_SIZE",
    )
    add_json_option(parser)


def run(options: argparse.Namespace) -> int:
    freed = 0 if options.action == "info" else cache.trim(0 if options.action == "clear" else None)
    entries, limit = cache.entries(), cache.size_limit()
    size = sum(entry.size for entry in entries)
    if options.json:
        location = str(cache.location())
        print_json(
            {
                "path": location,
                "entries": len(entries),
                "bytes": size,
                "limit": limit,
                "freed": freed,
            }
        )
        return 0
    if options.action != "info":
        print(f"Freed {readable_size(freed)}.")
    used = f"{readable_size(size)} of {readable_size(limit)}"
    print(f"{cache.location()}: {len(entries)} entries, {used}")
    return 0
