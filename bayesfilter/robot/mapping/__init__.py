"""Building maps from laser scans."""
