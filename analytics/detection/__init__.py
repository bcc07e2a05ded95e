"""The parts of fault detection that the families share: classifier, flags, columns and episodes."""
