"""Published runs and the cache, in a local directory or on S3."""
