"""Compiling ahead, and the disk cache: full, damaged, read-only or missing."""

import compileall
import os
import shutil
from pathlib import Path
from py_compile import PycInvalidationMode

import pytest

from ..helpers import ROOT, finish, run_code, start_python

pytestmark = pytest.mark.slow

# These are whole programs, or their parts.
PREDICT = """
from numba.core import event
import softmax_numba as sn
with event.install_recorder("numba:run_pass") as compiling:
    assert sn.h_theta([[0.0], [0.0]], [1.0]).tolist() == [0.5, 0.5]
print(sn.__file__, "had to compile" if compiling.buffer else "was cached")
"""
PRECOMPILE = """
import softmax_numba as sn
sn.precompile()
"""
NO_WRITING = """
import os
if os.name == "posix":  # permissions do not stop a superuser, but this does
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
"""


@pytest.fixture(scope="module")
def full_cache(tmp_path_factory):
    """A folder of just the files that `precompile` asks for.

    They come from the usual cache, so that the other tests and these do not compile them twice.
    """
    folder = tmp_path_factory.mktemp("full") / "softmax_numba"
    folder.mkdir()
    code = f"""
        import shutil
        import softmax_numba as sn
        from softmax_numba._internal.jit import linking

        sn.precompile()
        for name in linking._loaded:
            files = [folder / (name + ".nbc") for folder in linking.disk.folders]
            shutil.copy(next(file for file in files if file.exists()), {str(folder)!r})
    """
    assert "compiling: 100%" in run_code(code)
    return folder


def age(folder):
    """Give each file another time, as a container's layers do."""
    for number, file in enumerate(folder.rglob("*")):
        os.utime(file, (number, number))


def contents(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}


def copy_of_the_package(folder):
    """Return a program's first line, which makes it import a new copy with no cache."""
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "softmax_numba", folder / "softmax_numba", ignore=ignore)
    age(folder)
    return f"import sys; sys.path.insert(0, {str(folder)!r})"


def cache_beside(folder):
    return folder / "softmax_numba" / "_internal" / "jit" / "__pycache__"


def at_home(home):
    """An environment in which the library chooses the folders."""
    return {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}


def test_after_precompile_no_call_compiles(full_cache):
    before = contents(full_cache)
    environment = {"NUMBA_CACHE_DIR": str(full_cache.parent), "NUMBA_NUM_THREADS": "2"}
    finish(start_python("-m", "tests.scenarios", "every_kind_of_call", **environment))
    assert contents(full_cache) == before


def test_a_read_only_cache_is_used_in_a_moved_copy_with_other_times(full_cache, tmp_path):
    use_the_copy = copy_of_the_package(tmp_path)
    folder = cache_beside(tmp_path)
    shutil.copytree(full_cache, folder)
    age(folder)
    for path in [*folder.iterdir(), folder]:
        path.chmod(0o555)
    code = use_the_copy + NO_WRITING + PREDICT + "sn.precompile(progress=False)"
    output = run_code(code, **at_home(tmp_path / "home"), PYTHONDONTWRITEBYTECODE="1")
    folder.chmod(0o755)
    assert f"{tmp_path / 'softmax_numba' / '__init__.py'} was cached" in output
    assert "compiling" not in output


def test_the_users_own_folder_is_read_too(full_cache, tmp_path):
    use_the_copy = copy_of_the_package(tmp_path)
    environment = at_home(tmp_path / "home")
    code = "from softmax_numba._internal.jit import linking; print(linking.disk.folders[-1])"
    own_folder = Path(run_code(code, **environment).strip())
    if not own_folder.is_relative_to(tmp_path):
        pytest.skip("the environment does not say where this system's user cache is")
    shutil.copytree(full_cache, own_folder)
    assert "was cached" in run_code(use_the_copy + PREDICT, **environment)


def test_with_no_writable_folder_calls_work_and_precompile_says_so(tmp_path):
    use_the_copy = copy_of_the_package(tmp_path)
    blocked = cache_beside(tmp_path)
    blocked.touch()  # a plain file where the folders would go stops even a superuser
    program = start_python("-c", use_the_copy + PREDICT + PRECOMPILE, **at_home(blocked))
    output = finish(program, status=1)
    assert f"{tmp_path / 'softmax_numba' / '__init__.py'} had to compile" in output
    assert f"OSError: No cache folder is writable: {blocked}" in output
    assert "Set NUMBA_CACHE_DIR" in output
    assert not list(tmp_path.rglob("*.nbc"))


def zero_a_block(stored):
    middle = len(stored) // 2
    return stored[:middle] + bytes(1024) + stored[middle + 1024 :]


def test_a_damaged_entry_is_compiled_again_by_racing_processes(full_cache, tmp_path):
    shutil.copytree(full_cache, tmp_path / "softmax_numba")
    environment = {"NUMBA_CACHE_DIR": str(tmp_path)}
    damages = {
        "phi": zero_a_block,
        "open_block": lambda stored: stored[:10],
        "fill": lambda stored: b"",
    }
    damaged = {}
    for name, damage in damages.items():
        for file in tmp_path.rglob(f"{name}_{'?' * 16}.nbc"):
            damaged[file] = damage(file.read_bytes())
            file.write_bytes(damaged[file])
    processes = [start_python("-c", PREDICT, **environment) for _ in range(2)]
    assert "had to compile" in "".join(map(finish, processes))
    mended = {file.stem[:-17] for file, stored in damaged.items() if file.read_bytes() != stored}
    assert mended == set(damages)
    assert "was cached" in run_code(PREDICT, **environment)
    assert not list(tmp_path.rglob("*.tmp"))


def test_a_wait_for_the_compiler_is_explained(full_cache, tmp_path):
    some = shutil.ignore_patterns("add_*")
    shutil.copytree(full_cache, tmp_path / "softmax_numba", ignore=some)
    code = "import softmax_numba as sn; sn.fit([[0], [1]], [0, 1], progress=True)"
    assert "compiling, once" in run_code(code, NUMBA_CACHE_DIR=str(tmp_path))


def key(prelude="", host="one", triple="x86_64-unknown-linux-gnu", **environment):
    code = f"""
        {prelude}
        from llvmlite import binding
        binding.get_host_cpu_features = lambda: binding.FeatureMap({{"avx": {host == "one"}}})
        from softmax_numba._internal.jit import cache, linking
        linking.cpu_target.target_context.codegen()._llvm_module.triple = {triple!r}
        print(linking._machine(), cache.software(cache.__name__))
    """
    return run_code(code, **environment)


def test_the_cache_is_keyed_on_the_architecture_and_on_the_cpu_that_is_named_or_else_the_hosts(
    monkeypatch,
):
    monkeypatch.delenv("NUMBA_CPU_NAME", raising=False)
    monkeypatch.delenv("NUMBA_CPU_FEATURES", raising=False)
    named = key(NUMBA_CPU_NAME="generic")
    assert named == key(host="other", NUMBA_CPU_NAME="generic")
    on_arm = key(triple="aarch64-unknown-linux-gnu", NUMBA_CPU_NAME="generic")
    assert len({named, on_arm, key(), key(host="other")}) == 4


def test_a_file_that_changes_after_its_import_does_not_change_the_key(tmp_path):
    """Or else the old code would be stored as the new file's, as after switching branches."""
    use_the_copy = copy_of_the_package(tmp_path)
    file = next(tmp_path.rglob("blocks.py"))
    use_the_copy += "; import softmax_numba"
    before = key(use_the_copy)
    edit = f"open({str(file)!r}, 'a').write('DOMINANT = 0.8')"
    assert key(f"{use_the_copy}; {edit}") == before
    assert key(use_the_copy) != before


def test_the_cache_is_keyed_on_kernels_that_have_no_source(tmp_path):
    keys = set()
    for edit in "", "DOMINANT = 0.8":
        folder = tmp_path / str(len(edit))
        use_the_copy = copy_of_the_package(folder)
        with next(folder.rglob("blocks.py")).open("a") as file:
            file.write(edit)
        compileall.compile_dir(
            folder,
            ddir="same",
            legacy=True,
            quiet=1,
            invalidation_mode=PycInvalidationMode.UNCHECKED_HASH,
        )
        for source in list(folder.rglob("*.py")):
            source.unlink()
        keys.add(key(use_the_copy))
    assert len(keys) == 2
