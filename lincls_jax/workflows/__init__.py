"""Whole jobs, made of the rooms below."""
