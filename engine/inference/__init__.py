"""Work that takes many passes of the model: walks, scores, searches and the logit lens."""
