"""Everything that describes pictures, behind one interface; loading and model folders."""
