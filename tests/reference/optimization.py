"""Reference learning rate schedules and class weights."""

import math
from fractions import Fraction
from functools import cache

PI = Fraction("3.14159265358979323846264338327950288")


@cache
def get_cosine_entry(index):
    """Returns (1 + cos(pi * index / 256)) / 2, which is cos^2 of half the angle, in 16 bits."""
    angle = PI * index / 512
    cosine = sum((-angle * angle) ** n / math.factorial(2 * n) for n in range(14))
    return Fraction(round(cosine * cosine * 2**16), 2**16)


def get_schedule_factor(kind, epoch, epoch_count, floor):
    """Each `float` call is one of the definition's float64 roundings."""
    if kind == "constant":
        return 1.0
    if epoch >= epoch_count:
        return floor
    if kind == "step":
        halving_count = next(k for k in range(64) if Fraction(1, 2**k) <= floor)
        return max(float(Fraction(1, 2 ** ((halving_count + 1) * epoch // epoch_count))), floor)
    amplitude = Fraction(float(1 - Fraction(floor)))
    excess = Fraction(float(amplitude * get_cosine_entry(256 * epoch // epoch_count)))
    return float(Fraction(floor) + excess)


def compute_balanced_weights(labels):
    """Returns the weight of each row."""
    exact = [Fraction(len(labels), len(set(labels)) * labels.count(label)) for label in labels]
    lsb = next(Fraction(1, 2**k) for k in range(64) if min(exact) * 2**k >= 32)
    return [round(weight / lsb) * lsb for weight in exact]
