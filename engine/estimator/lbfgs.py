"""A small L-BFGS. Importing SciPy's takes as long as the whole fit."""

from collections import deque
from collections.abc import Callable

import numpy as np

from engine.estimator.analytic import Floats


def minimise(objective: Callable[[Floats], tuple[float, Floats]], size: int, steps: int) -> Floats:
    """The x that at most `steps` steps from zero reach. `objective` gives a value and its gradient."""
    x = np.zeros(size)
    value, gradient = objective(x)
    memory: deque[tuple[Floats, Floats, float]] = deque(maxlen=10)
    for _ in range(steps):
        move = -_newton_step(gradient, memory)
        for _ in range(30):
            new_value, new_gradient = objective(x + move)
            if new_value < value + 1e-4 * (gradient @ move):
                break
            move /= 2
        else:
            break
        change = new_gradient - gradient
        if (curvature := float(move @ change)) > 1e-12:
            memory.append((move, change, curvature))
        x, value, gradient = x + move, new_value, new_gradient
    return x


def _newton_step(gradient: Floats, memory: deque[tuple[Floats, Floats, float]]) -> Floats:
    """The gradient times the inverse Hessian that the remembered moves imply."""
    if not memory:
        return gradient / max(1.0, float(np.linalg.norm(gradient)))
    step, weights = gradient.copy(), []
    for move, change, curvature in reversed(memory):
        weights.append(move @ step / curvature)
        step -= weights[-1] * change
    _, change, curvature = memory[-1]
    step *= curvature / (change @ change)
    for (move, change, curvature), weight in zip(memory, reversed(weights), strict=True):
        step += (weight - change @ step / curvature) * move
    return step
