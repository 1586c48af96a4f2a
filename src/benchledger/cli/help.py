"""What all commands share: help in the manual's notation, and a word on a repeated option."""

import sys
from collections import Counter
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperOption


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(args=list(args))
        for each, times in Counter(given).items():
            if times > 1 and isinstance(each, TyperOption) and not (each.multiple or each.is_flag):
                warning = f"{each.opts[0]} is given {times} times, and only the last counts."
                print(f"Warning: {warning}", file=sys.stderr)
        return super().parse_args(ctx, args)

    def get_params(self, ctx: Any) -> list[Any]:
        """For `gate [OPTIONS] CANDIDATE...`, and no type beside a flag."""
        parameters = super().get_params(ctx)
        for each in parameters:
            if isinstance(each, TyperOption) and each.is_flag:
                each.metavar = ""
            elif not each.metavar:
                optional = isinstance(each, TyperArgument) and not each.required
                each.metavar = f"[{each.name.upper()}]" if optional else each.name.upper()
        return parameters

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.get_params(ctx) if isinstance(each, TyperArgument)]
        return ["[OPTIONS]", *(str(each.metavar) for each in arguments)]
