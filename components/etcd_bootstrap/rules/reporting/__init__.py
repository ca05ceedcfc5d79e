"""What the agents say of the cluster: its status, its conditions, the verdict and the history."""
