"""Optimisers and a sampler, for the model or any other function."""
