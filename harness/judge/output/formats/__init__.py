"""Formats that programs print their results in. Each reader adds what it recognises to a `Document`."""
