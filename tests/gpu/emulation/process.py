"""Building the emulated device from the kernels' own sources, and talking to it."""

import fcntl
import hashlib
import re
import struct
import subprocess
import tempfile
import threading
from pathlib import Path

from tests.support import ROOT

HERE = Path(__file__).parent
SOURCES = ROOT / "datacheck" / "native"
FLAGS = "-std=c++17 -O1 -g1 -fno-strict-aliasing"
SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
# ThreadSanitizer's calls at every access, which races.cpp answers in place of its own library.
RACE_HOOKS = "-fsanitize=thread --param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0"
ALLOCATE, RELEASE, WRITE, READ, FILL, POISON, UNPOISON, RUN, WAIT = range(9)


class CUDARuntimeError(RuntimeError):
    pass


def kernel_names(code):
    return re.findall(r'extern "C" __global__ void(?:\s+__launch_bounds__\(.*?\))?\s+(\w+)\(', code)


def build(compiler, *, finds_races=False):
    """The program, and its kernels' names. It is kept under build/ until a source changes.

    It runs under AddressSanitizer and UBSan, or else under the race detector.
    """
    units = sorted(SOURCES.glob("*.cu"))
    names = [name for unit in units for name in kernel_names(unit.read_text())]
    inputs = sorted([*SOURCES.glob("*.cu*"), *SOURCES.glob("*.h"), *HERE.glob("*.h"), *HERE.glob("*.cpp")])
    flags = f"{FLAGS} {RACE_HOOKS if finds_races else SANITIZERS}"
    digest = hashlib.sha256(b"".join([flags.encode(), *map(Path.read_bytes, inputs)])).hexdigest()[:16]
    folder = ROOT / "build" / ("emulation-races" if finds_races else "emulation")
    folder.mkdir(parents=True, exist_ok=True)
    program = folder / f"device-{digest}"
    with (folder / "kernels.inc").open("a") as listing:
        fcntl.flock(listing, fcntl.LOCK_EX)
        if not program.exists():
            for stale in folder.glob("device-*"):
                stale.unlink()
            listing.truncate(0)
            listing.writelines(f'#include "{unit}"\n' for unit in units)
            print(f"Kernel kernels[] = {{{', '.join(names)}}};", file=listing, flush=True)
            compiled = folder / "device.o"
            command = [compiler, *flags.split(), f"-I{folder}", "-c", HERE / "device.cpp", "-o", compiled]
            subprocess.run(command, check=True)
            linked = [*FLAGS.split(), HERE / "races.cpp"] if finds_races else flags.split()
            subprocess.run([compiler, *linked, compiled, "-o", folder / "partial"], check=True)
            (folder / "partial").rename(program)
    return program, names


class Process:
    """One device. Once a sanitizer has stopped it, every call fails with the sanitizer's report."""

    def __init__(self, command):
        self.lock = threading.RLock()
        self.freed = []  # Finalisers may run in the middle of a command, so they only leave a note.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={"ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=32"},
        )

    def command(self, *words, payload=b"", reply=0):
        with self.lock:
            try:
                while self.freed:
                    self._child.stdin.write(struct.pack("<2Q176x", RELEASE, self.freed.pop()))
                self._child.stdin.write(struct.pack(f"<{len(words)}q", *words).ljust(192, b"\0") + payload)
                if reply:
                    self._child.stdin.flush()
                if len(answer := self._child.stdout.read(reply)) == reply:
                    return answer
            except BrokenPipeError:
                pass
            self._child.wait()
            self._log.seek(0)
            raise CUDARuntimeError(f"cudaErrorIllegalAddress: {self._log.read().decode()}")

    def close(self):
        self._child.kill()
        self._child.communicate()
        self._log.close()
