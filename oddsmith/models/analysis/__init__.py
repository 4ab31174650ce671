"""Metrics, plots and feature analysis for fitted models."""
