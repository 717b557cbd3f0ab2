"""Running scenarios over many seeds: in this process, on several cores, or on a cluster."""
