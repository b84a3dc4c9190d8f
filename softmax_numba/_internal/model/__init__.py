"""What a model consists of, its file, and plots."""
