"""What every run has, whatever it is for: its agents, its hold on the checkout, and its records."""
