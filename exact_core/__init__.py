"""The science: kernel, genomes, evolution, training and file formats."""
