"""Closed forms and asymptotics."""

from depthdensity.theory.scott_wand import CRITERIA, constants, criterion, equivalent_sample_size

__all__ = ["CRITERIA", "constants", "criterion", "equivalent_sample_size"]
