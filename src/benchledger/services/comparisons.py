"""Offers the types of a comparison. `services.gating` loads them late, to keep `gate` quick."""

from benchledger.gating.compare import SideBySide
from benchledger.gating.flips import Flip

__all__ = ["Flip", "SideBySide"]
