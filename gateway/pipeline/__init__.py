"""Joins the parts: a turn in, events out."""
