"""Table files: one module reads each format, and `reading` chooses among them."""
