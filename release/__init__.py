"""Builds the files of a release. scripts/package runs it."""
