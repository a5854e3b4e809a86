"""`why`: which parts of the prompt made a reply likely, or move a pass rate."""
