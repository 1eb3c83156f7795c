"""`neurosim schema`."""

import json

from neurosim.network.graph import Network


def run_command() -> None:
    """Print the JSON Schema of network files, for editors and validators.

    Example: neurosim schema > network.schema.json
    """
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    print(json.dumps(dialect | Network.model_json_schema(), indent=2))
