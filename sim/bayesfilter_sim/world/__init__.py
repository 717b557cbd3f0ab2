"""Maps and drawings, route planning and driving."""
