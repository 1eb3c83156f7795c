"""Properties of the CPU that kernels are compiled for."""

from .target import CPU_FEATURE_FLAGS

CPU_FEATURES = {flag[1:] for flag in CPU_FEATURE_FLAGS.split(",") if flag.startswith("+")}
VECTOR_BITS = 512 if "avx512bw" in CPU_FEATURES else 256 if "avx2" in CPU_FEATURES else 128
HAS_FMA = not CPU_FEATURES.isdisjoint({"fma", "neon"})
HAS_VNNI = {512: "avx512vnni", 256: "avxvnni"}.get(VECTOR_BITS) in CPU_FEATURES
