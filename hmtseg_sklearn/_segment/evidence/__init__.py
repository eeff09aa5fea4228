"""Stages that turn a tile into costs for each class."""
