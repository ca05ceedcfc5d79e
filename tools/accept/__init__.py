"""`make accept`: proves the product on the user's own account, with a throwaway cluster."""
