"""Reading Parquet files that may be damaged: footers, guards and decoding."""
