"""The name of each deterministic rounding mode in `apytypes.QuantizationMode`."""

APYTYPES_MODES = {
    "floor": "TRN",
    "ceil": "TRN_INF",
    "toward_zero": "TRN_ZERO",
    "half_up": "RND",
    "half_down": "RND_MIN_INF",
    "half_away": "RND_INF",
    "half_toward_zero": "RND_ZERO",
    "half_even": "RND_CONV",
}
