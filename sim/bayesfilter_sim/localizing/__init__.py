"""The work of ``bayesfilter localize``: replay a log through a localizer and write the results."""
