"""MAVLink links, and the physics and companion sides of PX4 and ArduPilot."""
