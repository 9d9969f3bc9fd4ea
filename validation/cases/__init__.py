"""The calls that a candidate is tried on: inputs as small recipes, crossed with options and layouts."""
