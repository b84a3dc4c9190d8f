"""Checks what users pass, once, and turns it into numbers. Nothing passed is ever modified."""
