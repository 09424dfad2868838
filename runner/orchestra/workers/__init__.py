"""The workers of a fleet, which execute the runs and schedules that `fleet` sends them."""
