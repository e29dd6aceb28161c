"""Names the pattern behind a broken symmetry. `nnvet equivariance` calls these rules itself."""
