"""Our pipeline against its peers on a GPU, as ratios in one run."""
