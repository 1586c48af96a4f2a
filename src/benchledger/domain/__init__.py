"""Defines the immutable types, events and content hashes that all packages share, without I/O."""
