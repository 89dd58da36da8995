"""The main window: controls, playback, worker threads and menus."""
