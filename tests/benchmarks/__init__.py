"""A regular package, because some releases of PyArrow install another of this name."""
