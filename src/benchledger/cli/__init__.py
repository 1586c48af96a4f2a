"""The command line, which parses arguments, calls one service and renders its result.

Commands import the services when they are called, so that --help stays fast.
"""
