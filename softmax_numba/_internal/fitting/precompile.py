"""Compiles everything ahead of its first use."""

from ..inputs.arguments import flag
from ..jit.compile import kernels, require_saved


def precompile(*, progress: bool = True) -> None:
    """Compile every kernel into the disk cache, so that no later call compiles anything.

    Run it once for each installation, as in a Dockerfile. The cache may then be read-only. It
    serves the same kind of CPU, with the same versions of Python, Numba and this library.

    Args:
        progress: Whether to show a progress bar.

    Raises:
        OSError: If something had to be compiled, and no cache folder is writable.
    """
    from tqdm.auto import tqdm

    is_hidden = not flag("progress", progress)
    compilations = [job for kernel in kernels for job in kernel.compilations()]
    with tqdm(compilations, desc="compiling", unit="kernel", disable=is_hidden) as jobs:
        for job in jobs:
            require_saved()
            job()
    require_saved()
