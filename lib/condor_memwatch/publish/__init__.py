"""Verdicts in, ClassAd or Prometheus text out; and the sampling loop."""
