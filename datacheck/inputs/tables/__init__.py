"""Delta and Iceberg tables. Their libraries say which files, rows and columns are live; we read the files."""
