"""Stand-ins for the functions that a library calls and nothing defines."""

import re

# In readelf's listings. A symbol that the linker found in no library has no type.
_UNRESOLVED = re.compile(r" NOTYPE +GLOBAL +DEFAULT +UND ([\w.$]+)$", re.ASCII | re.MULTILINE)
_CALLED = re.compile(r"_(?:PLT32|CALL26|JUMP26|JUMP_SLOT) +[0-9a-f]+ +([\w.$]+)", re.ASCII)

_STUB = """
__attribute__((visibility("hidden"))) void stub{number}(void) __asm__("{symbol}");
void stub{number}(void) {{ {handler}("{symbol}"); }}
"""


def missing_functions(dynamic_symbols: str, relocations: str) -> list[str]:
    """Only targets of calls count: code would misread a stub that stood for a variable."""
    return sorted(set(_UNRESOLVED.findall(dynamic_symbols)) & set(_CALLED.findall(relocations)))


def stub_source(symbols: list[str], handler: str) -> str:
    """C++ that defines each symbol as a call of `handler` with its name."""
    stubs = (
        _STUB.format(number=number, symbol=symbol, handler=handler)
        for number, symbol in enumerate(symbols)
    )
    return f'extern "C" void {handler}(const char *);\n{"".join(stubs)}'
