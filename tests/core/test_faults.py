"""Real processes that are killed, interrupted, or short of disk or memory."""

import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import datacheck
from datacheck.storage import Location
from tests.core.helpers import ID_BELOW_10, codes, command, quarantined, snapshot, write

pytestmark = pytest.mark.usefixtures("here")

OPTIONS = {"out": "out", "clean": "clean", "max_bad": "100%", "threads": 1}
ARGUMENTS = [
    "validate",
    "data",
    "--schema",
    "s.yaml",
    "--out",
    "out",
    "--clean",
    "clean",
    "--max-bad",
    "100%",
]


def outputs():
    """Everything but the report, which holds the time."""
    return {name: content for name, content in snapshot(".").items() if name.startswith(("out/q", "clean/"))}


def run_until_killed(folder, step, resume):
    """SIGKILL itself just before its nth move or deletion of a file."""
    os.chdir(folder)
    steps = count()

    def dying(method):
        def step_or_die(*arguments):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return method(*arguments)

        return step_or_die

    for name in "move_to", "delete", "delete_folder":
        setattr(Location, name, dying(getattr(Location, name)))
    datacheck.validate("data", ID_BELOW_10, resume=resume, **OPTIONS)


@pytest.mark.parametrize("resume", [False, True])
def test_killed_at_every_step(here, resume):
    write("data/kept.parquet", {"x": [1, 10]})
    write("data/gone.parquet", {"x": [2, 11]})
    datacheck.validate("data", ID_BELOW_10, **OPTIONS)
    old, old_report = outputs(), Path("out/report.json").read_bytes()
    for folder in "out", "clean":
        shutil.copytree(folder, f"earlier/{folder}")
    Path("data/gone.parquet").unlink()
    write("data/kept.parquet", {"x": [3, 12]})
    write("data/new.parquet", {"x": [4, 13]})
    datacheck.validate("data", ID_BELOW_10, **OPTIONS)
    new, data = outputs(), snapshot("data")

    def under(folder, files):
        return {name: content for name, content in files.items() if name.startswith(folder)}

    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "datacheck.api.validation"])
    for step in count():
        for folder in "out", "clean":
            shutil.rmtree(folder)
            shutil.copytree(f"earlier/{folder}", folder)
        process = processes.Process(target=run_until_killed, args=(here, step, resume))
        process.start()
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        left = outputs()
        if Path("clean/_SUCCESS").exists():
            assert under("clean", left) in (under("clean", old), under("clean", new)), step
        if Path("out/report.json").exists():
            assert left == (old if Path("out/report.json").read_bytes() == old_report else new), step
        for folder, marker in ("out", "report.json"), ("clean", "_SUCCESS"):
            if not Path(folder, marker).exists():
                on_disk = {path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
                assert on_disk >= set(under(folder, old).values()), step
        datacheck.validate("data", ID_BELOW_10, resume=resume, **OPTIONS)
        assert (outputs(), snapshot("data")) == (new, data), step
    assert step > 25


def test_a_publication_that_fails_halfway_is_undone(monkeypatch):
    write("data/a.parquet", {"x": [1, 10]})
    datacheck.validate("data", ID_BELOW_10, **OPTIONS)
    write("data/a.parquet", {"x": [2, 11]})
    write("data/b.parquet", {"x": [3, 12]})
    before, move_to = snapshot("."), Location.move_to

    def failing(source, target):
        if target.path.endswith("clean/b.parquet"):
            raise datacheck.RetryableError("No space left on device")
        move_to(source, target)

    monkeypatch.setattr(Location, "move_to", failing)
    with pytest.raises(datacheck.RetryableError):
        datacheck.validate("data", ID_BELOW_10, **OPTIONS)
    assert snapshot(".") == before


def test_a_resumed_run_continues_a_killed_one(here):
    for number in range(10):
        write(f"data/{number}.parquet", {"x": [1, 10]})
    process = multiprocessing.get_context("forkserver").Process(
        target=run_until_killed, args=(here, 15, True)
    )
    process.start()
    process.join()
    report = datacheck.validate("data", ID_BELOW_10, resume=True, **OPTIONS)
    assert 0 < report.to_dict()["run"]["resumed_files"] < 10
    assert len(quarantined("out")) == 10


@pytest.fixture
def earlier_output():
    Path("s.yaml").write_text("columns: {x: {vocabulary: {size: 10}}}")
    write("data/a.parquet", {"x": [1, 10]})
    datacheck.validate("data", "s.yaml", **OPTIONS)


@pytest.mark.parametrize(
    "x", [[10] * 50_000, [1] * 49_999 + [10], [1] * 50_000], ids=["quarantine", "rewrite", "copy"]
)
def test_out_of_disk(earlier_output, x):
    write("data/a.parquet", {"x": x, "noise": np.random.default_rng(0).random(len(x))})
    before = snapshot(".")
    done = command(
        *ARGUMENTS, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    )
    assert (done.returncode, snapshot(".")) == (3, before)
    assert "File too large" in done.stderr
    assert len(done.stderr.splitlines()) == 1


SIGNAL_MID_SCAN = """
import os, sys, time
from datacheck import cli
from datacheck.check.judge import Judge

scan, number = Judge.judge, int(sys.argv.pop())
Judge.judge = lambda *arguments: os.kill(os.getpid(), number) or time.sleep(0.3) or scan(*arguments)
cli.main()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted(earlier_output, number):
    before = snapshot(".")
    done = subprocess.run(
        [sys.executable, "-c", SIGNAL_MID_SCAN, *ARGUMENTS, str(int(number))], capture_output=True, text=True
    )
    assert (done.returncode, snapshot(".")) == (3, before)
    assert done.stderr.startswith(f"datacheck: Interrupted by {number.name}")


def claim_huge_page(path):
    """Make the first page header claim 2 GiB less a little, in the room of the number that it had."""
    content = bytearray(path.read_bytes())
    start = pq.read_metadata(path).row_group(0).column(0).data_page_offset
    assert content[start : start + 3] == b"\x15\x00\x15"
    content[start + 3 : start + 11] = b"\xfe\xff\xff\xff\x0f\x15\x80\x01"
    path.write_bytes(content)


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (1536 << 20, 1536 << 20))


def test_limits_hold_under_a_memory_cap():
    Path("s.yaml").write_text("columns: {x: {vocabulary: {size: 10}}}")
    noise = np.random.default_rng(0).integers(2**62, size=5_000)
    claim_huge_page(
        write(
            "data/a.parquet", {"x": noise}, use_dictionary=False, compression="zstd", data_page_version="1.0"
        )
    )
    done = command("validate", "data", "--schema", "s.yaml", "--threads", 1, preexec_fn=cap_memory)
    assert (done.returncode, "past the limit" in done.stdout) == (1, True)

    with Path("v.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<i8", "fortran_order": False, "shape": (10**12,)}
        )
    with Path("huge.yaml").open("wb") as file:
        file.truncate(4 << 30)
    Path("v.yaml").write_text("columns: {x: {vocabulary: {file: v.npy}}}")
    Path("aliases.yaml").write_text(
        "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    )
    for schema in "v.yaml", "huge.yaml", "aliases.yaml":
        done = command("validate", "data", "--schema", schema, preexec_fn=cap_memory)
        assert (done.returncode, "past the limit" in done.stderr) == (2, True), schema


def test_no_changed_byte_of_a_footer_ends_the_process():
    content = write("a.parquet", {"x": [[1], [10]], "note": ["a", "b"]}, store_schema=False).read_bytes()
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    Path("data").mkdir()
    for at in range(footer, len(content)):
        for flip in 0x01, 0x44:
            Path(f"data/{at}-{flip}.parquet").write_bytes(
                content[:at] + bytes([content[at] ^ flip]) + content[at + 1 :]
            )
    report = datacheck.validate("data", ID_BELOW_10, out="out")
    assert "unreadable_file" in codes(report)
    assert len(quarantined("out")) == report.to_dict()["rows"]["bad"] > 0
