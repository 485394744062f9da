"""The file formats other than Parquet. Each is one module, which gives a file's rows as a `Stream`."""
