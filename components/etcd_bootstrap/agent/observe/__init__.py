"""Making the view from which the rules decide."""
