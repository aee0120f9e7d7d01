"""The vehicle model, its physics and the ways to fly it in batches."""
