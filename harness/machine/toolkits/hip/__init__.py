"""AMD's compiler and tools."""
