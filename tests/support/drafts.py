import threading


def prepare_drafts(model):
    """Build the model's int8 copy if need be, then load it, and wait for both."""
    for _ in range(2):
        model.prepare_drafts(build=True)
        for thread in threading.enumerate():
            if thread.name in ("quantiser", "int8"):
                thread.join()
