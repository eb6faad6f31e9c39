"""The decorators for every compiled loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile with numba, releasing the GIL, and keep the result if some folder is writable.

    numba does not notice when a kernel's callee in another file changes, so kernels that call
    each other share a file.
    """
    if function is None:
        return partial(kernel, **options)
    options = _OPTIONS | options
    compile_with: Any = numba.njit
    try:
        return compile_with(cache=True, **options)(function)
    except RuntimeError:  # numba found no writable cache folder
        return compile_with(**options)(function)


def subroutine(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function that only kernels call, and that makes no arrays.

    It needs no entry from Python and no cache of its own, which makes it far quicker to compile.
    Python itself must never call it. It is compiled again for each width of integer and each bare
    constant that it is given, which is why callers write ``np.int64(0)``.
    """
    if function is None:
        return partial(subroutine, **options)
    compile_with: Any = numba.njit
    return compile_with(**_OPTIONS, _nrt=False, no_cpython_wrapper=True, **options)(function)
