"""The engines that run rules on decoded columns."""
