"""What true rows look like."""
