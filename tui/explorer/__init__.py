"""The app's state, and the work that it gives the model. It knows no pane."""
