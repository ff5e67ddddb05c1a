"""Pinning beside the others who watch or manage memory: caches, allocators and sanitizers."""

import re
import subprocess
from pathlib import Path

import pytest

from harness.host import TcpListener
from harness.middleware import OPEN_MPI, UCX, mpirun

KEPT_PAGES = Path(__file__).parent / "clients/kept_pages.c"
ALL_KEPT = "free: kept\nmunmap: kept\nmprotect: kept\n"
JEMALLOC = "libjemalloc.so.2"
# UCX then fails rather than work without its cache.
UCX_CACHE = {"UCX_IB_REG_METHODS": "rcache", "UCX_RNDV_THRESH": "65536"}


def assert_no_stale_bytes(result, ranks=1):
    for way in ("munmap", "free", "madvise"):
        lines = re.findall(rf"{way}: 0 wrong, [1-9]\d* addresses reused", result.out)
        assert len(lines) == ranks, result.text
    assert not re.search(r"UCX +(ERROR|WARN)", result.text)


@pytest.fixture(params=["linked", "dlopen", "preloaded"])
def run_client(request, weft, installation):
    """Where the library with the hooks stands among the others decides what it finds to patch."""
    def run(name, library, env):
        command = [installation.helper(name)]
        if request.param == "dlopen":
            command = [installation.helper("run_module"), installation.helper(f"{name}.so")]
        return weft.run(command, {**env, "LD_PRELOAD": library * (request.param == "preloaded")})

    return run


def test_the_cache_of_ucx_hears_of_new_pages(run_client):
    assert_no_stale_bytes(run_client("reuse_ucx", "libucm.so.0", {**UCX, **UCX_CACHE}))


def test_the_cache_of_libfabric_hears_of_new_pages(run_client):
    result = run_client("reuse_fabric", "libfabric.so.1", {
        "FI_PROVIDER": "verbs,ofi_rxm", "FI_MR_CACHE_MONITOR": "memhooks",
        "FI_LOG_LEVEL": "info", "FI_LOG_SUBSYS": "mr"})
    assert_no_stale_bytes(result)
    assert re.search(r"MR cache stats: .* hits [1-9]\d* notify [1-9]", result.err)


@pytest.mark.parametrize("own_hooks", ["0", "1"])
def test_open_mpi_hears_of_new_pages(weft, installation, own_hooks):
    env = {**OPEN_MPI, **UCX_CACHE, "OMPI_MCA_opal_common_ucx_opal_mem_hooks": own_hooks}
    assert_no_stale_bytes(weft.run(mpirun(2, [installation.helper("reuse_mpi")]), env), ranks=2)


@pytest.mark.parametrize("options", ["--wire local", "--share-pages", "--wire roce"])
def test_wefts_thread_stays_out_of_the_functions_that_caches_overwrite(weft, installation, host,
                                                                       options):
    command = ["ib_write_bw", "-F", "-n", 100]
    env = {"LD_PRELOAD": str(installation.helper("patched_calls.so"))}
    for side in weft.pair(command, [*command, host.ipv4], TcpListener(18515), env,
                          options=options.split()):
        assert not re.search("called (munmap|madvise)", side.err)


@pytest.fixture
def kept_pages(host):
    def build(compiler, *flags):
        program = host.home / "kept_pages"
        subprocess.run([compiler, KEPT_PAGES, "-o", program, *flags, "-libverbs"], check=True)
        program.chmod(0o755)
        return program

    return build


@pytest.mark.parametrize("linked", [True, False])
def test_pages_are_kept_when_jemalloc_gives_them_back(weft, host, kept_pages, linked):
    program = kept_pages("gcc", *[f"-l:{JEMALLOC}"] * linked)
    # It discards the pages that it retains, and unmaps the others.
    for retain in ("true", "false"):
        env = {"MALLOC_CONF": f"dirty_decay_ms:0,muzzy_decay_ms:0,stats_print:true,retain:{retain}",
               "LD_PRELOAD": "" if linked else JEMALLOC}
        result = weft.run([program], env)
        assert result.out == ALL_KEPT and f"opt.retain: {retain}" in result.err


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_pages_are_kept_under_a_sanitizer(weft, kept_pages, compiler, sanitizer):
    program = kept_pages(compiler, f"-fsanitize={sanitizer}")
    env = {"ASAN_OPTIONS": "quarantine_size_mb=0", "TSAN_OPTIONS": "atexit_sleep_ms=0"}
    # These sanitizers cannot start under the wider address randomisation of newer kernels.
    result = weft.run(["setarch", "-R", program], env)
    assert (result.out, result.err) == (ALL_KEPT, "")
