"""tidy.py BUILD_FOLDER JOBS SOURCE...: runs clang-tidy on sources joined end to end.

Nearly all of clang-tidy's time goes to the system's headers, so sources with the same compiler
flags in one folder are checked as one file. If that does not compile cleanly, as when private
names clash, the batch is split and checked again. The price is that an unused `using` declaration
passes if a later source of its batch uses the name.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CLANG_TIDY = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
# The last spares it the system's unused templates. Ours are checked wherever they are used.
FOR_CLANG = ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument", "-ferror-limit=0",
             "-fdelayed-template-parsing"]
# For sources that CMake does not build: the fuzz targets.
OTHER_FLAGS = ("-std=c++20", f"-I{ROOT / 'src'}", f"-I{ROOT / 'include'}", f"-I{ROOT}")

Flags = tuple[str, ...]


@dataclass(frozen=True)
class Batch:
    flags: Flags
    sources: list[Path]

    def check(self) -> tuple[str, list["Batch"]]:
        """Gives the complaints that stand, and the batches that are still to be checked."""
        if len(self.sources) == 1:
            return self._complaints(self.sources[0]), []
        texts = [source.read_text() for source in self.sources]
        with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
            joined.write("".join(texts))
            joined.flush()
            complaints = self._complaints(Path(joined.name))
        places = [(source, number) for source, text in zip(self.sources, texts)
                  for number in range(1, text.count("\n") + 1)]
        place = rf"{re.escape(joined.name)}:(\d+)"
        if "[clang-diagnostic-" not in complaints:
            return re.sub(place, lambda at: "%s:%d" % places[int(at[1]) - 1], complaints), []
        lines = re.findall(rf"{place}:\d+: error: .*\[clang-diagnostic-", complaints)
        return "", self._split({places[int(line) - 1][0] for line in lines})

    def _split(self, suspects: set[Path]) -> list["Batch"]:
        if len(suspects) in (0, len(self.sources)):
            suspects = set(self.sources[::2])
        return [Batch(self.flags, sorted(part))
                for part in (set(self.sources) - suspects, suspects)]

    def _complaints(self, file: Path) -> str:
        folders = sorted({f"-iquote{source.parent}" for source in self.sources})
        done = subprocess.run([*CLANG_TIDY, str(file), "--", *self.flags, *folders, *FOR_CLANG],
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return f"{done.stdout}{file}: status {done.returncode}\n" if done.returncode != 0 else ""


def flags_by_source(build: Path) -> dict[Path, set[Flags]]:
    result = defaultdict(set)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        # Clang cannot read GCC's precompiled headers.
        words = shlex.split(re.sub(r"-include \S+/cmake_pch.hxx", "", entry["command"]))
        file = Path(entry["file"])
        united = file.parent.name == "Unity"
        for source in re.findall(r'#include "(.*)"', file.read_text()) if united else [file]:
            result[Path(source).resolve()].add(tuple(words[1:words.index("-o")]))
    return result


def first_batches(build: Path, sources: list[Path]) -> list[Batch]:
    known = flags_by_source(build)
    groups = defaultdict(list)
    for source in sorted(sources):
        is_program = re.search(r"\b(main|LLVMFuzzerTestOneInput)\(", source.read_text())
        for flags in known.get(source, {OTHER_FLAGS}):
            groups[flags, source if is_program else source.parent].append(source)
    batches = [Batch(flags, members) for (flags, _), members in groups.items()]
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
