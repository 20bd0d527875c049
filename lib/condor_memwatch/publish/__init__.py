"""A decision in, ClassAd, Prometheus or journal text out. No I/O."""
