"""What the samplers share: densities, laws, seeds and running estimates."""
