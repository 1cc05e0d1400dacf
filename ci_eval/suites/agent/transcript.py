"""What an agent and its model said to each other."""

from ci_eval.models.metering.transcript import read_steps

__all__ = ["read_steps"]
