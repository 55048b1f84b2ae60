"""Analyses and builders that several passes share."""
