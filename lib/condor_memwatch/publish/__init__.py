"""A decision in, ClassAd or Prometheus text out. No I/O."""
