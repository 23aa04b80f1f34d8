"""Tiny inputs, as a user would have them."""

import numpy as np

PROJECT_URL = "http://localhost/demo/"


def stripes(count=120, seed=0, brightness=255):
    """Noisy 8x8 images and their labels 0, 1 and 2, each with an even row of its own."""
    labels = np.arange(count) % 3
    images = np.random.default_rng(seed).integers(0, 128, (count, 8, 8), np.uint8)
    images[np.arange(count), 1 + 2 * labels] = brightness
    return images, labels


def write_stripes(path, count=120, seed=0, brightness=255):
    images, labels = stripes(count, seed, brightness)
    np.savez(path, images=images, labels=labels)
    return path


def write_waves(path, count=120):
    """Signals of 32 samples, each labelled with its frequency."""
    frequencies = np.random.default_rng(0).uniform(0.2, 1, count)
    np.savez(path, images=np.sin(np.outer(frequencies, range(32))), labels=frequencies)


def write_client_folder(folder, host):
    """The data folder of a BOINC client that is attached to one project."""
    (folder / "projects").mkdir(parents=True)
    (folder / "client_state.xml").write_text(
        f"<client_state>\n<project>\n<master_url>{PROJECT_URL}</master_url>\n"
        f"<hostid>{host}</hostid>\n</project>\n</client_state>\n"
    )
    return folder
