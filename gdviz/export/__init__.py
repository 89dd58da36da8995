"""Export of images, animations, tables and scripts."""
