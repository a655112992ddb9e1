"""How the kernels are compiled. Wrappers that nothing calls would add seconds to a first run."""

from numba import njit

kernel = njit(cache=True, nogil=True, no_cfunc_wrapper=True)
inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)  # Only for other kernels: a call from Python would crash.
