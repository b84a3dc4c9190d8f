"""What a model consists of, its predictions, its file, and plots."""
