"""The loops behind `bayesfilter.robot`: maps, scans, matching and searching."""
