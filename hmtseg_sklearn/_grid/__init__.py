"""Maps on grids of pixels and blocks: filters, labels, holes and tiles."""
