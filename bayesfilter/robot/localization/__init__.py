"""`Localizer` and its parts."""
