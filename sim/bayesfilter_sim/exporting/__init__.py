"""The work of ``bayesfilter export``: a simulated run as files for an outside localizer."""
