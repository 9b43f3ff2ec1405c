"""Show the devices, the plugins and why any failed, and the compiler."""

import argparse
import shlex
from typing import Any

import opsdk
from opsdk.cli.output import add_json_option, print_json, print_table
from opsdk.errors import OpError
from opsdk.native.build import cache
from opsdk.native.build.compiler import find_compiler
from opsdk.plugin.discovery import catalog
from opsdk.runtime.c_function import thread_count
from opsdk.simulator.library import instruction_set
from opsdk.tables import readable_size


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def _compiler(*, cxx: bool) -> str:
    try:
        return shlex.join(find_compiler(cxx=cxx))
    except OpError as error:
        return f"none: {error}"


def _report() -> dict[str, Any]:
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
            "threads": thread_count(),
            "cache": str(cache.location()),
        },
    }


def run(options: argparse.Namespace) -> int:
    """A plugin that failed is what this command is for, and so is no failure of its own."""
    report = _report()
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
    return 0


def _plugin_row(plugin: dict[str, Any]) -> tuple[str, str, str]:
    status = f"failed: {plugin['failure']}" if plugin["failure"] else "loaded"
    return plugin["name"], plugin["module"], "; ".join([status, *plugin["notes"]])
