"""Finding the files of a data set, their partitions and their side files."""
