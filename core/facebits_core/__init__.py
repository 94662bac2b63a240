"""What every part shares: errors, limits, input checks, result types and keys."""
