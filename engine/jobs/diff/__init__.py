"""`diff`: how two texts, or two models, differ in what follows."""
