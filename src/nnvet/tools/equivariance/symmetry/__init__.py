"""Groups, how they act on arrays, and where in a record an action is lost."""
