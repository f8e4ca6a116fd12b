"""What users hold: fitted backbones, and models fitted elsewhere."""
