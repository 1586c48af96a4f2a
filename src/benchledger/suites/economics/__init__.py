"""Generates problems of economic reasoning with exact ground truth.

Problems are solved in exact fractions, so a seed gives the same version on every machine. An
instance is rejected if the plan, price or equilibrium that it asks about is not unique.
"""
