"""Defines a judge's preference between two runs' answers, and what a policy asks of it."""

from typing import Literal

from benchledger.domain.values import FrozenModel, Interval, Name


class PreferenceRule(FrozenModel):
    """A policy's demand that a judge does not prefer the baseline's answers."""

    judge: Name


class Preference(FrozenModel):
    """How often a judge preferred the candidate's answer to the baseline's."""

    wins: int
    losses: int
    ties: int
    win_rate: float | None
    interval: Interval | None
    verdict: Literal["better", "worse", "inconclusive"]
