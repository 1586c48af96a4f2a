"""The command line: each command parses its arguments, calls a service and prints the result.

Commands import their services only when they are called, so that --help stays fast.
"""
