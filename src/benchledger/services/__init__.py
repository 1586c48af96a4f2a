"""One typed function for each command. Every interface calls these and only renders the result.

A service prints nothing: it reports progress through a callback, and returns a result whose
`outcome` says how it ended. Where a function of a lower package is a whole use case already, or
formats a result, the service module lists it in `__all__`, and interfaces import it from there.
"""
