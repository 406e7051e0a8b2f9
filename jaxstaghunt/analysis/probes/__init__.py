"""Controlled scenes that show what a policy chooses."""
