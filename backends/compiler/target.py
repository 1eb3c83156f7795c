"""The CPU that kernels are compiled for, from Numba's variables but without importing Numba."""

import os
from contextlib import suppress

from llvmlite import binding

TARGET_TRIPLE: str = binding.get_process_triple()
CPU_NAME: str = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()


def _get_feature_flags() -> str:
    """Returns LLVM's list of features, such as "+avx2,-avx512f"."""
    flags = os.environ.get("NUMBA_CPU_FEATURES")
    if flags is not None or CPU_NAME.lower() == "generic":
        return flags or ""
    with suppress(RuntimeError):  # LLVM cannot detect the features on some platforms
        features = binding.get_host_cpu_features()
        if os.environ.get("NUMBA_ENABLE_AVX") == "0":
            features.update({name: False for name in features if name.startswith("avx")})
        return str(features.flatten())
    return ""


CPU_FEATURE_FLAGS = _get_feature_flags()
