"""What the simulator does not do, and where a source that failed to build asks for it."""

import os
import re
from collections.abc import Iterator, Mapping

_MOST_LINES = 4
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ERROR = re.compile(r"^(.+?):(\d+):(?:\d+:)? (?:fatal )?error: (.*)", re.MULTILINE)
_MARKED = re.compile(r"opsdk does not simulate (.*)")
_LIBRARIES = {
    "tensor cores (wmma)": r"\bmma\.h|\bnvcuda\b|\bwmma::|\b__[hi]mma_",
    "CUTLASS": r"\b(cutlass|cute)(/|::|_extensions)",
    "cuBLAS": r"\bcublas\w*",
    "cuDNN": r"\bcudnn\w*",
    "cuFFT": r"\bcufft\w*",
    "cuSPARSE": r"\bcusparse\w*",
    "cuSOLVER": r"\bcusolver\w*",
    "Thrust": r"\bthrust(/|::)",
    "cuRAND's host API": r"\bcurand(Generat|CreateGenerator)\w*",
    "NCCL": r"\bnccl\w*",
    "asynchronous copies (cuda::pipeline)": r"\bcuda[/_](pipeline|barrier)|\b__pipeline_\w+",
    "textures and surfaces": r"\bcuda(Texture|Surface)\w+|\btex[123]D\w*",
    "CUDA graphs": r"\bcudaGraph\w+",
    "PyTorch's C++ API (give the kernel a launcher)": r"\b(torch|ATen|c10)/\w+",
}


def refusal(errors: str, files: Mapping[str, bytes]) -> str | None:
    """A message in place of the compiler's, if that is about something which is not simulated."""
    codes = {path: _without_comments(content) for path, content in files.items()}
    refused: dict[str, list[tuple[str, int]]] = {}
    for path, line, problem in _ERROR.findall(errors):
        place = os.path.normpath(path), int(line)
        if marked := _MARKED.search(problem):
            refused.setdefault(marked[1], []).append(place)
        for name, pattern in _LIBRARIES.items():
            if name not in refused and re.search(pattern, problem):
                uses = sorted(_uses(pattern, codes), key=lambda use: use != place)
                refused[name] = uses or [place]
    paragraphs = (_paragraph(name, places, codes) for name, places in refused.items())
    return "\n".join(paragraphs) or None


def _without_comments(content: bytes) -> list[str]:
    text = content.decode(errors="replace")
    return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text).split("\n")


def _uses(pattern: str, codes: Mapping[str, list[str]]) -> Iterator[tuple[str, int]]:
    for path, lines in codes.items():
        yield from ((path, n) for n, line in enumerate(lines, 1) if re.search(pattern, line))


def _paragraph(name: str, places: list[tuple[str, int]], codes: Mapping[str, list[str]]) -> str:
    lines = [f"opsdk does not simulate {name}, which the source uses at"]
    for path, number in list(dict.fromkeys(places))[:_MOST_LINES]:
        code = "".join(codes.get(path, [])[number - 1 : number]).strip()
        lines.append(f"  {path}:{number}: {code}")
    return "\n".join(lines)
