"""This build beside the last release."""
