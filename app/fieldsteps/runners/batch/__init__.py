"""Many jobs on Dask: ``jobs`` reads them, ``driver`` submits them, ``tasks`` runs them."""
