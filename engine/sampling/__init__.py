"""What a sampler does to a distribution, and the draw."""
