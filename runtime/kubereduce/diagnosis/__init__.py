"""Looking into a job before and after it runs: validate, replay and report."""
