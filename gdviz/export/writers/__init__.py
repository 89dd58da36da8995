"""Writers of images, animations and delimited text."""
