"""Emissions and EM, fusion across scales, and the edge dictionary, as plain functions."""
