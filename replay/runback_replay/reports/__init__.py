"""Reports of runs and pilots, and the components that the web app shares with them."""
