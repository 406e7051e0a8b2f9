"""Suites of scenarios, and the score that a policy gets on one."""
