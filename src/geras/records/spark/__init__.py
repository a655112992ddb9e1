"""The same queries on Spark, which is an extra."""
