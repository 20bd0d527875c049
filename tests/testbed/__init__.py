"""Real HTCondor daemons in a throwaway root or guest, for the live tests, benchmarks and demo."""
