"""Scorers, which give each answer a score from 0 to 1.

`base` defines what a scorer is, `registry` builds one from its name, and `grading` applies it.
"""
