"""What single jobs used: running averages, event logs and history."""
