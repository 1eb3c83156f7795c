"""Learning rules. To add one, write a module and register its class in `RULES`."""

from neurosim.rules.adaline import Adaline
from neurosim.rules.backprop import Backprop
from neurosim.rules.base import Rule
from neurosim.rules.bcm import Bcm
from neurosim.rules.boltzmann import Boltzmann
from neurosim.rules.competitive import Competitive
from neurosim.rules.hebb import Hebb
from neurosim.rules.hopfield import Hopfield
from neurosim.rules.ica import Ica
from neurosim.rules.kohonen import Kohonen
from neurosim.rules.perceptron import Delta, Perceptron
from neurosim.rules.plain_hebb import PlainHebb
from neurosim.rules.reward import Reward
from neurosim.rules.unsupervised import Unsupervised

__all__ = ["RULES", "Rule", "Unsupervised"]

RULES: dict[str, type[Rule]] = {
    "perceptron": Perceptron,
    "delta": Delta,
    "adaline": Adaline,
    "backprop": Backprop,
    "hebb": Hebb,
    "plain-hebb": PlainHebb,
    "ica": Ica,
    "competitive": Competitive,
    "bcm": Bcm,
    "kohonen": Kohonen,
    "hopfield": Hopfield,
    "boltzmann": Boltzmann,
    "reward": Reward,
}
