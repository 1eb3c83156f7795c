"""The playground's size limits, which keep one tab from exhausting the machine."""

from neurosim.common.errors import InputError
from neurosim.network.graph import Network

MAX_SESSIONS = 8
MAX_TABLE_BYTES = 8 * 2**20
MAX_NETWORK_FILE_BYTES = 64 * 2**10
MAX_REQUEST_BYTES = 12 * 2**20  # a table in base64
MAX_ROWS = 70_000
MAX_POINTS = 1000
MAX_NEURONS = 1024
MAX_LAYERS = 16
MAX_WEIGHTS = 250_000
MAX_EPOCH_COST = 2 * 10**10  # multiplications in the forward passes of one epoch
MAX_CIRCUIT_NEURONS = 64  # inputs included
MAX_CIRCUIT_CONNECTIONS = 64
MAX_CIRCUIT_DELAY = 1000
MAX_TICKS = 2000
MAX_LESSONS = 5000


def check_limit(source_name: str, count: int, unit: str, limit: int) -> None:
    """Raises `InputError` if `count`, the number of `unit` in `source_name`, exceeds `limit`."""
    if count > limit:
        raise InputError(
            f"{source_name} has {count:,} {unit}, and the playground's limit is {limit:,}; "
            "the command line accepts more"
        )


def count_weights(network: Network) -> int:
    return sum(network.get_size(c.source) * network.get_size(c.target) for c in network.connections)
