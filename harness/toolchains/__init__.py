"""What differs between compilers: their command lines, diagnostics and device code."""
