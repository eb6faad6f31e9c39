"""The decorator for every compiled loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile with numba, releasing the GIL, and keep the result if some folder is writable.

    numba does not notice when a kernel's callee in another file changes, so kernels that call
    each other share a file.
    """
    if function is None:
        return partial(kernel, **options)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True} | options
    compile_with: Any = numba.njit
    try:
        return compile_with(cache=True, **options)(function)
    except RuntimeError:  # numba found no writable cache folder
        return compile_with(**options)(function)
