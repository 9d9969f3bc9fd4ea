"""`tuned` over the blocks of a Dask array."""
