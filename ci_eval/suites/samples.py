"""What several samples of one case say together."""

import math

_USUAL_K = (1, 5, 10, 100)


def pass_at_k(samples: int, passed: int) -> dict[str, float]:
    """By metric, the chance that k of the samples, drawn without replacement, include one that passes."""
    sizes = sorted({samples, *(k for k in _USUAL_K if k < samples)})
    return {f"pass_at_{k}": 1 - math.comb(samples - passed, k) / math.comb(samples, k) for k in sizes}
