"""Solves linear and integer programmes with SciPy's HiGHS."""

import ast
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchledger.authoring.ground_truth.forms import Programme, TooSlowError, TruthError
from benchledger.authoring.ground_truth.formulas import (
    Value,
    calculate,
    calculate_tree,
    names_in,
    parse,
    to_fraction,
)

Vector = NDArray[np.float64]
Row = tuple[Vector, float, float]
"""A constraint: its coefficients, and the lower and upper bounds of the weighted sum."""

_SECONDS = 5
_LARGEST = 1e12
_TOLERANCE = 1e-5
_OPTIMAL, _OUT_OF_TIME = 0, 1


def solve(programme: Programme, values: Mapping[str, Value]) -> Value:
    """Solves the programme and returns the value of its `report` formula.

    Raises `TruthError` if it is infeasible or unbounded, or if it has several optima between which
    the reported value could differ.
    """
    names = [variable.name for variable in programme.variables]
    if len({*names, "objective"}) <= len(names) or values.keys() & set(names):
        raise TruthError("each variable needs a name of its own, other than objective")
    objective = _linear_form(parse(programme.objective), names, values)
    rows = [row for text in programme.constraints for row in _constraint_rows(text, names, values)]
    costs = objective[:-1] * (-1 if programme.goal == "max" else 1)
    best = _minimise(programme, costs, rows)
    if best.status != _OPTIMAL:
        if _minimise(programme, 0 * costs, rows).status == _OPTIMAL:
            raise TruthError("the programme is unbounded")
        raise TruthError("the programme is infeasible")
    as_good = [*rows, (costs, -np.inf, best.fun + 1e-9)]
    for name, direction in _reported_forms(programme.report, names, values):
        ends = [_minimise(programme, sign * direction, as_good) for sign in (1, -1)]
        if any(end.status != _OPTIMAL for end in ends) or -ends[1].fun - ends[0].fun > _TOLERANCE:
            raise TruthError(f"the optimum is not unique: {name} differs between best solutions")
    solution = {
        variable.name: Fraction(round(x)) if variable.integer else _nearest_fraction(x)
        for variable, x in zip(programme.variables, best.x, strict=True)
    }
    known = {**values, **solution}
    return calculate(programme.report, known | {"objective": calculate(programme.objective, known)})


def _nearest_fraction(x: float) -> Fraction:
    """Returns the simple fraction that `x` approximates, or else `x` itself as a fraction.

    A vertex is usually a ratio of small numbers, which the solver gives with rounding errors.
    """
    near = Fraction(x).limit_denominator(10**6)
    return near if abs(near - x) <= 1e-9 * max(1, abs(x)) else to_fraction(x)


def _reported_forms(
    report: str, names: Sequence[str], values: Mapping[str, Value]
) -> list[tuple[str, Vector]]:
    """Returns the linear forms that must be equal at all optima for the report to be unique.

    That is the report itself if it is linear, or else each variable that it uses.
    """
    tree = parse(report)
    if not (used := names_in(tree) & set(names)):
        return []
    try:
        return [(report, _linear_form(tree, names, values)[:-1])]
    except TruthError:
        return [(name, np.eye(len(names))[names.index(name)]) for name in sorted(used)]


def _minimise(programme: Programme, costs: Vector, rows: Sequence[Row]) -> Any:
    from scipy.optimize import Bounds, LinearConstraint, milp

    result = milp(
        costs,
        constraints=[LinearConstraint(*map(np.array, zip(*rows, strict=True)))] if rows else None,
        integrality=[variable.integer for variable in programme.variables],
        bounds=Bounds([-np.inf if each.may_be_negative else 0 for each in programme.variables]),
        options={"time_limit": _SECONDS, "mip_rel_gap": 0},
    )
    if result.status == _OUT_OF_TIME:
        raise TooSlowError(f"the programme takes more than {_SECONDS} seconds to solve")
    return result


def _constraint_rows(text: str, names: Sequence[str], values: Mapping[str, Value]) -> list[Row]:
    tree = parse(text)
    allowed = (ast.LtE, ast.GtE, ast.Eq)
    if not isinstance(tree, ast.Compare) or not all(isinstance(op, allowed) for op in tree.ops):
        raise TruthError(f"the constraint `{text[:80]}` must compare with <=, >= or ==")
    sides = [_linear_form(side, names, values) for side in (tree.left, *tree.comparators)]
    rows = []
    for op, (left, right) in zip(tree.ops, pairwise(sides), strict=True):
        limit = float(right[-1] - left[-1])
        low = -np.inf if isinstance(op, ast.LtE) else limit
        rows.append(((left - right)[:-1], low, np.inf if isinstance(op, ast.GtE) else limit))
    return rows


def _linear_form(node: ast.expr, names: Sequence[str], values: Mapping[str, Value]) -> Vector:
    """Converts an expression to a linear form: each variable's coefficient, then the constant."""
    form = np.zeros(len(names) + 1)
    if not names_in(node) & set(names):
        constant = to_fraction(calculate_tree(node, values))
        form[-1] = float(constant) if abs(constant) <= _LARGEST else np.inf
    elif isinstance(node, ast.Name):
        form[names.index(node.id)] = 1
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        form = _linear_form(node.operand, names, values) * (
            -1 if isinstance(node.op, ast.USub) else 1
        )
    elif isinstance(node, ast.BinOp):
        form = _combine_forms(
            node, *(_linear_form(side, names, values) for side in (node.left, node.right))
        )
    else:
        raise _not_linear(node)
    if np.abs(form).max() > _LARGEST:
        raise TruthError("a number in the programme is too large")
    return form


def _combine_forms(node: ast.BinOp, left: Vector, right: Vector) -> Vector:
    """Applies a binary operator to two linear forms, if the result is still linear."""
    match node.op:
        case ast.Add():
            return left + right
        case ast.Sub():
            return left - right
        case ast.Mult() if not left[:-1].any():
            return right * float(left[-1])
        case ast.Mult() if not right[:-1].any():
            return left * float(right[-1])
        case ast.Div() if not right[:-1].any() and right[-1]:
            return left / float(right[-1])
    raise _not_linear(node)


def _not_linear(node: ast.expr) -> TruthError:
    return TruthError(f"`{ast.unparse(node)[:80]}` is not linear in the variables")
