"""The loops behind `Mapper` and `OccupancyGrid`."""
