"""Quality control of HF-radar grids of surface current vectors."""
