"""What compiled code is built from: the compiler settings, vector lanes and their arithmetic."""
