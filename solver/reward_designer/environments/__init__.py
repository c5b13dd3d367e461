"""Code that runs a user's Gymnasium environment: exploration into an MDP, and the reward wrapper."""
