"""Which changed lines the tests run, and which can be broken without a test failing."""

from orchestra.proof.evidence.measure import measure, plan
from orchestra.proof.evidence.measurement import Measurement

__all__ = ["Measurement", "measure", "plan"]
