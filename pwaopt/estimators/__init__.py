"""Estimators, system identification and inference."""
