"""The flight log writer, and readers that turn any log into one flight table."""
