"""What runs inside the kernel. It stays light: no widgets, no probes."""
