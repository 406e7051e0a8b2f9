"""From a policy to numbers that can be published."""

from jaxstaghunt.analysis.evaluation import evaluate

__all__ = ["evaluate"]
