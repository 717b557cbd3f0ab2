"""What every table of a scenario file is built from: sections, limits, registries, plug-ins."""
