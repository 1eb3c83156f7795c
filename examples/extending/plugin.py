"""Registers a rule and a backend from outside the package, and runs the command line:

python plugin.py train digits --rule associator --decay --backend shifts
"""

from associator import Associator
from shifts import ShiftProcessor

from neurosim.backends.registry import BACKENDS, BackendKind
from neurosim.cli import main
from neurosim.rules import RULES

RULES["associator"] = Associator
BACKENDS["shifts"] = BackendKind(ShiftProcessor)

if __name__ == "__main__":
    main()
