"""tidy.py BUILD_FOLDER JOBS SOURCE...: runs clang-tidy on sources joined end to end.

Nearly all of clang-tidy's time goes to the system's headers, so the sources of one top folder that
have the same macros are checked as one file. The compiler, which is far quicker, first finds those
that cannot join, as when private names clash, and they make a batch of their own. The price is that
an unused `using` declaration passes if a later source of its batch uses the name.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CLANG_TIDY = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
COMPILER = ["clang++", "-fsyntax-only", "-fno-spell-checking"]
# The last spares it the system's unused templates. Ours are checked wherever they are used.
FOR_CLANG = ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument", "-ferror-limit=0",
             "-fdelayed-template-parsing"]
# For sources that CMake does not build: the fuzz targets.
OTHER_FLAGS = ("-std=c++20", f"-I{ROOT / 'src'}", f"-I{ROOT / 'include'}", f"-I{ROOT}")
# A renamed `main` may still end without a `return`.
FOR_JOINED = ["-Wno-return-type"]

Flags = tuple[str, ...]


def joinable_text(source: Path, number: int) -> str:
    """Means the same in another folder and beside other programs, line for line."""
    def locate(include: re.Match[str]) -> str:
        beside = source.parent / include[1]
        return f'#include "{beside}"' if beside.exists() else include[0]

    text = re.sub(r'#include "(.*)"', locate, source.read_text())
    text = re.sub(r"\bint LLVMFuzzerTestOneInput\b", f"int fuzz_{number}", text)
    return re.sub(r"\bint main(\(.*?\))", rf"int main_{number}\1 noexcept", text)


def complaints_of(*command: str) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return f"{done.stdout}{command[0]}: status {done.returncode}\n" if done.returncode != 0 else ""


@dataclass(frozen=True)
class Batch:
    flags: Flags
    sources: list[Path]

    def check(self) -> tuple[str, list["Batch"]]:
        """Gives the complaints that stand, and the batches that are still to be checked."""
        flags = [*self.flags, *FOR_CLANG]
        if len(self.sources) == 1:
            return complaints_of(*CLANG_TIDY, str(self.sources[0]), "--", *flags), []
        texts = [joinable_text(source, number) for number, source in enumerate(self.sources)]
        places = [(source, number) for source, text in zip(self.sources, texts)
                  for number in range(1, text.count("\n") + 1)]
        with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
            joined.write("".join(texts))
            joined.flush()
            place = rf"{re.escape(joined.name)}:(\d+)"
            if errors := complaints_of(*COMPILER, joined.name, *flags, *FOR_JOINED):
                lines = re.findall(rf"(?:from {place}:$|{place}:\d+: error)", errors, re.MULTILINE)
                return "", self._split({places[int(a or b) - 1][0] for a, b in lines})
            complaints = complaints_of(*CLANG_TIDY, joined.name, "--", *flags, *FOR_JOINED)
        return re.sub(place, lambda at: "%s:%d" % places[int(at[1]) - 1], complaints), []

    def _split(self, suspects: set[Path]) -> list["Batch"]:
        if len(suspects) in (0, len(self.sources)):
            suspects = set(self.sources[::2])
        return [Batch(self.flags, sorted(part))
                for part in (set(self.sources) - suspects, suspects)]


def flags_by_source(build: Path) -> dict[Path, set[Flags]]:
    result = defaultdict(set)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        # Clang cannot read GCC's precompiled headers.
        command = re.sub(r"-include \S+/cmake_pch.hxx", "", entry["command"])
        words = shlex.split(command.replace("-isystem ", "-isystem"))
        file = Path(entry["file"])
        united = file.parent.name == "Unity"
        for source in re.findall(r'#include "(.*)"', file.read_text()) if united else [file]:
            result[Path(source).resolve()].add(tuple(words[1:words.index("-o")]))
    return result


def shared_flags(each: Iterable[Flags]) -> Flags:
    """Those that decide what the text means and which warnings it earns."""
    words = (word for flags in each for word in flags)
    kept = ("-D", "-U", "-I", "-isystem", "-std", "-W")
    return tuple(dict.fromkeys(word for word in words if word.startswith(kept)))


def first_batches(build: Path, sources: list[Path]) -> list[Batch]:
    known = flags_by_source(build)
    groups: dict[tuple[str, Flags], dict[Path, Flags]] = defaultdict(dict)
    for source in sorted(sources):
        for flags in sorted(known.get(source, {OTHER_FLAGS})):
            macros = tuple(flag for flag in flags if flag.startswith(("-D", "-U")))
            groups[source.relative_to(ROOT).parts[0], macros][source] = flags
    batches = [Batch(shared_flags(members.values()), list(members)) for members in groups.values()]
    return sorted(batches, key=lambda batch: -len(batch.sources))


def main(build: str, jobs: str, *sources: str) -> int:
    failed = False
    with ThreadPoolExecutor(int(jobs)) as pool:
        batches = first_batches(Path(build), [Path(source).resolve() for source in sources])
        running = {pool.submit(batch.check) for batch in batches}
        while running:
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for future in finished:
                complaints, smaller = future.result()
                print(complaints, end="", flush=True)
                failed |= bool(complaints)
                running |= {pool.submit(batch.check) for batch in smaller}
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
