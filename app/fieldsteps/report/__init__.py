"""The page shell and the plot style of every report."""
