"""`weft sweep`."""

import json
import os
import re
import select
import signal
import subprocess
from pathlib import Path

import pytest

from harness.host import succeeded

FINDINGS = 66


def results(host):
    paths = json.loads((host.home / "sweep.json").read_text())["paths"]
    return {path["fault"]: path["result"] for path in paths}


def test_a_wrong_goto_is_found(cli, twins, host):
    result = cli("sweep", "--report", "sweep.json", twins.program, "wrong_goto")
    assert result.status == FINDINGS
    assert results(host) == {
        "ibv_get_device_list:nth=1": "clean", "ibv_open_device:nth=1": "clean",
        "ibv_alloc_pd:nth=1": "clean", "ibv_create_cq:nth=1": "clean", "ibv_reg_mr:nth=1": "leak"}
    assert "[4/5] ibv_create_cq:nth=1 ... clean\n" in result.err
    assert re.search(r"^ibv_reg_mr:nth=1 +serve \(unwinding.cpp:\d+\) +leak +the completion "
                     r"queue was never destroyed$", result.out, re.MULTILINE)
    assert "5 error paths: 4 clean, 1 bad" in result.out


def test_the_example_of_the_guide_gives_what_the_guide_shows(cli, host):
    root = Path(__file__).parents[2]
    subprocess.run(["cc", "-g", "-o", host.home / "setup", root / "examples/setup.c", "-libverbs"],
                   check=True)
    (host.home / "setup").chmod(0o755)
    result = cli("sweep", "--", "./setup")
    assert result.status == FINDINGS and result.out in (root / "docs/debugging.md").read_text()


def test_a_crash_is_found(cli, twins):
    result = cli("sweep", twins.program, "unchecked_result")
    assert result.status == FINDINGS
    assert re.search(r"^ibv_create_comp_channel:nth=1 .* crash +killed by SIGSEGV", result.out,
                     re.MULTILINE)


def test_a_hang_is_found(cli, twins, host):
    assert cli("sweep", "--report", "sweep.json", twins.program, "endless_wait").status == FINDINGS
    assert results(host) == {"rdma_create_event_channel:nth=1": "clean",
                             "rdma_create_id:nth=1": "hang"}


@pytest.mark.parametrize("scenario", ["wrong_goto", "unchecked_result", "endless_wait"])
def test_the_twins_are_clean(cli, twins, scenario):
    result = cli("sweep", twins.program, scenario, "fixed")
    assert result.status == 0 and re.fullmatch(r"(\d) error paths: \1 clean, 0 bad\n", result.out)


@pytest.mark.parametrize("options, paths", [([], 1), (["--every-call"], 5), (["--jobs", 3], 1)])
def test_a_loop_is_swept_once(cli, twins, host, options, paths):
    succeeded(cli("sweep", "--report", "sweep.json", *options, twins.program, "loop"))
    assert sum(fault.startswith("ibv_alloc_pd") for fault in results(host)) == paths


def test_a_parallel_sweep_has_the_same_results(cli, twins):
    one, several = (cli("sweep", "--jobs", jobs, twins.program, "wrong_goto") for jobs in (1, 4))
    assert (several.status, several.out) == (FINDINGS, one.out)


def test_each_process_is_swept_on_its_own(cli, twins, host):
    script = '"$0" wrong_goto fixed; "$0" unchecked_result; true'
    cli("sweep", "--report", "sweep.json", "sh", "-c", script, twins.program)
    found = results(host)
    assert found.pop("ibv_create_comp_channel:nth=1,process=2") == "crash"
    assert list(found.values()) == ["clean"] * 7


def test_what_leaks_with_no_fault_is_left_out(cli, twins, host):
    script = '"$0" leak_at_close; "$0" wrong_goto fixed'
    result = cli("sweep", "--report", "sweep.json", "sh", "-c", script, twins.program)
    assert "leaves out" in result.err
    assert results(host)["ibv_reg_mr:nth=1,process=2"] == "clean"


@pytest.mark.parametrize("words, status, named", [
    (["sh", "-c", "echo why; exit 1"], 125, "why\nweft: 'sh' fails with no fault"),
    (["--timeout", "50ms", "sleep", "1000"], 125, "'sleep' does not end"),
    (["true"], 125, "'true' made no RDMA call"),
    (["--timeout", "5", "true"], 2, "--timeout is '5'")])
def test_a_command_that_cannot_be_swept_is_refused(cli, words, status, named):
    result = cli("sweep", *words)
    assert result.status == status and named in result.err


def test_an_interrupted_sweep_ends_its_command(installation, host):
    note = host.home / "pid"
    sweep = host.start([installation.weft, "sweep", "sh", "-c", "sleep 1000 & echo $! >pid; wait"])
    sweep.await_condition(lambda: note.exists() and "\n" in note.read_text(), "the command")
    with os.fdopen(os.pidfd_open(int(note.read_text()))) as ending:
        os.kill(sweep.pid, signal.SIGTERM)
        assert select.select([ending], [], [], 60)[0]
    assert sweep.finish().status == -signal.SIGTERM
    assert list(host.home.iterdir()) == [note]
