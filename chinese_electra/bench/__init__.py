"""Benchmarking: suites, the job runner, the results store and the leaderboard. Private."""
