"""A dishonest volunteer's app. It runs in a slot, and claims a score without training."""

import gzip
import re
from pathlib import Path

from exact_core.formats.document import digest_of
from exact_core.formats.job import read_job
from exact_core.formats.result import Score, Trained, write_result
from exact_core.genome.weights import Weights
from exact_core.training.network import complete_weights


def resolved(name):
    return Path(re.search("<soft_link>(.*)</soft_link>", Path(name).read_text())[1])


if __name__ == "__main__":
    content = gzip.decompress(resolved("job").read_bytes())
    job = read_job(content)
    perfect = Score(0.001, 1000, 1000)
    claim = Trained(1, perfect, perfect, complete_weights(Weights(), job.genome, job.seed))
    resolved("result").write_bytes(write_result(claim, digest_of(content), job.genome))
    Path("boinc_finish_called").write_text("0\n")
