"""The transfer-function noise model: stores, responses and noise."""
