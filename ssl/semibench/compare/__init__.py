"""Whether unlabelled data helps on a user's own examples, and the model to use for them."""
