"""What a job is: its options, its progress, the handle on its model, and the loop over models."""
