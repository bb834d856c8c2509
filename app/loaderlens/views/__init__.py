"""View models shared by every output."""
