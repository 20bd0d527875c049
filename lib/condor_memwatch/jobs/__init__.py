"""What users are told of their jobs: records from logs and history, and advice."""
