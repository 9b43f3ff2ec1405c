"""The commands that show what is installed: `info`, `ops` and `cache`."""

import shlex
from argparse import Namespace
from typing import Any

import opsdk
from opsdk.cli.output import print_json, print_table
from opsdk.declare.kernel import supported_dtypes
from opsdk.dtypes import ALL, DTypeSet
from opsdk.errors import NotFoundError, OpError
from opsdk.native.build import cache
from opsdk.native.build.compiler import find_compiler
from opsdk.plugin.discovery import catalog
from opsdk.simulator.library import instruction_set
from opsdk.tables import readable_size


def _compiler(*, cxx: bool) -> str:
    try:
        return shlex.join(find_compiler(cxx=cxx))
    except OpError as error:
        return f"none: {error}"


def _cache() -> str:
    try:
        return str(cache.location())
    except OpError as error:
        return f"none: {error}"


def _info() -> dict[str, Any]:
    devices = [
        {
            "name": str(device),
            "description": device.description,
            "memory": device.memory_stats().get("bytes_limit"),
        }
        for device in opsdk.devices()
    ]
    return {
        "version": opsdk.__version__,
        "devices": devices,
        "backends": [
            {"name": name, "failure": driver.failure or None}
            for name, driver in catalog().drivers.items()
        ],
        "plugins": [
            {
                "name": plugin.name,
                "module": plugin.module,
                "failure": plugin.failure or None,
                "notes": plugin.notes,
            }
            for plugin in catalog().plugins
        ],
        "settings": {
            "c_compiler": _compiler(cxx=False),
            "cxx_compiler": _compiler(cxx=True),
            "instruction_set": instruction_set(),
            "threads": opsdk.get_num_threads(),
            "cache": _cache(),
        },
    }


def show_info(options: Namespace) -> int:
    """Show the devices, the plugins and why any failed, and the compiler."""
    report = _info()
    if options.json:
        print_json(report)
        return 0
    print(f"opsdk {report['version']}\n")
    rows = [
        (each["name"], each["description"], readable_size(each["memory"]) if each["memory"] else "")
        for each in report["devices"]
    ]
    rows += [
        (each["name"], f"unavailable: {each['failure']}", "")
        for each in report["backends"]
        if each["failure"]
    ]
    print_table(["Device", "Description", "Memory"], rows)
    print()
    print_table(["Plugin", "Module", "Status"], map(_plugin_row, report["plugins"]))
    print()
    print_table(["Setting", "Value"], report["settings"].items())
    return 0  # A plugin that failed is what this command is for, and so is no failure of its own.


def _plugin_row(plugin: dict[str, Any]) -> tuple[str, str, str]:
    status = f"failed: {plugin['failure']}" if plugin["failure"] else "loaded"
    return plugin["name"], plugin["module"], "; ".join([status, *plugin["notes"]])


def _summary(dtypes: DTypeSet) -> str:
    missing = ALL - dtypes
    if len(missing) < len(dtypes):
        return f"all but {missing}" if missing else "all"
    return str(dtypes) or "none"


def show_ops(options: Namespace) -> int:
    """Show which dtypes each published op has on each kind of device."""
    ops = catalog().ops
    for name in options.names:
        if name not in ops:
            raise NotFoundError(f"no plugin publishes an op {name!r}; there are {', '.join(ops)}")
    kinds = {device.kind: device for device in opsdk.devices() if device.index == 0}
    support = {
        name: {kind: supported_dtypes(ops[name].kernels, device) for kind, device in kinds.items()}
        for name in options.names or sorted(ops)
    }
    if options.json:
        print_json({name: {kind: row[kind].names for kind in row} for name, row in support.items()})
    else:
        rows = ([name, *map(_summary, row.values())] for name, row in support.items())
        print_table(["Op", *kinds], rows)
    return 0


def manage_cache(options: Namespace) -> int:
    """Show, trim or clear the cache of compiled kernels."""
    freed = 0 if options.action == "info" else cache.trim(0 if options.action == "clear" else None)
    path, entries, limit = str(cache.location()), cache.entries(), cache.size_limit()
    size = sum(entry.size for entry in entries)
    if options.json:
        print_json(
            {"path": path, "entries": len(entries), "bytes": size, "limit": limit, "freed": freed}
        )
        return 0
    if options.action != "info":
        print(f"Freed {readable_size(freed)}.")
    print(f"{path}: {len(entries)} entries, {readable_size(size)} of {readable_size(limit)}")
    return 0
