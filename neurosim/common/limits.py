"""Size limits on networks, models and runs. They are checked before memory is allocated."""

MAX_NETWORK_FILE_BYTES = 256 * 2**20
MAX_MODEL_BYTES = 4 * 2**30  # unpacked
MAX_LAYERS = 10_000
MAX_CONNECTIONS = 100_000
MAX_NEURONS = 20_000_000  # inputs included
MAX_DENSE_SYNAPSES = 200_000_000  # each row counts as at least 32, its padded length
MAX_SPARSE_SYNAPSES = 500_000_000
MAX_DELAY = 1_000_000
MAX_DELAYED_VALUES = 1_000_000_000  # in delay lines; each source counts its longest delay
MAX_TICKS = 2**32  # random draws are keyed by 32 bits of the tick
MAX_RECORDED_VALUES = 1_000_000_000  # that a simulation keeps in memory
MAX_FILE_COLUMNS = 200_000  # signals in a CSV or VCD file
MAX_JSON_VALUES = 50_000_000
MAX_BLOCK_VALUES = 500_000_000  # rows in a batch times neurons
MAX_EPOCHS = 10_000_000
