"""Running a scenario: a source of frames, the filters that it feeds, and the trace of a run."""
