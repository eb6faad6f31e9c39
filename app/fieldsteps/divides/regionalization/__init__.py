"""From gauges to a formulation and parameters for every divide, with held-out proof."""
