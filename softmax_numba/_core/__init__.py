"""All compiled code. Kernels trust their arguments: callers validate first."""
