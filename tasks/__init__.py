"""The pipeline's stages as Prefect tasks, and the Dask executor that runs their jobs."""
