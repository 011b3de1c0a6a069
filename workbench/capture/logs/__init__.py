"""These read the logs that other systems keep of model calls, one record at a time."""
