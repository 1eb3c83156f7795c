"""Widrow's adaptive noise canceller, which stalls in 8 bits and recovers with stochastic updates.

A microphone hears a tone, and noise that came through an unknown echo. A second one hears the
noise alone. An ADALINE on a tapped delay line learns to predict the first from the second. It can
predict only the noise, so what is left over is the tone.

With 8-bit weights, rate * error * x is under half a step, and rounds to nothing. Stochastic
rounding moves the weight with the right probability instead, so the updates still add up.
"""

import numpy as np

import neurosim

TICKS, TAPS, RATE = 40_000, 8, 1 / 32
ECHO = [0.1, 0.55, -0.35, 0.2, 0.15, -0.1, 0.05]
BACKENDS = ["float", "fixed:s16/14", "fixed:s8/6", "fixed:s8/6,update_rounding=stochastic"]

FILTER = {
    "inputs": {"noise": 1},
    "layers": {"estimate": {"size": 1, "transfer": "linear", "learn_bias": False}},
    "connections": [{"from": "noise", "to": "estimate", "delay": list(range(TAPS))}],
}

noise = np.random.default_rng(0).uniform(-0.5, 0.5, (TICKS, 1))
tone = 0.1 * np.sin(2 * np.pi * np.arange(TICKS) / 50)
microphone = tone + np.convolve(noise[:, 0], ECHO)[:TICKS]

print(f"{'backend':40}{'noise removed':>14}")
for backend in BACKENDS:
    result = neurosim.train(
        noise,
        microphone,
        network=FILTER,
        backend=backend,
        rule="adaline",
        rate=RATE,
        init="zeros",
        sequence=True,
        scale="none",
        holdout=0,
        epochs=1,
    )
    cleaned = microphone - neurosim.predict(result.model, noise).predictions
    decibels = 10 * np.log10(np.mean((microphone - tone) ** 2) / np.mean((cleaned - tone) ** 2))
    print(f"{backend:40}{decibels:11.1f} dB")
