"""All that the plugin does without a window. Nothing here imports napari or Qt."""
