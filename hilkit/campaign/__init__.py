"""Studies that run on local cores or a Dask cluster."""
