"""What all learners share. It is pure, and touches no file."""
