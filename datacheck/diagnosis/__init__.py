"""From the evidence that a scan gathers to likely causes."""
