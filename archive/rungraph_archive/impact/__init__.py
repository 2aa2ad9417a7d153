"""What a plan affects, and the gate's verdict on that."""
