"""Fuzzes what reads volunteers' uploads: `python fuzz.py TARGET [libFuzzer's options]`.

A target may only refuse its input or, where it accepts, write back the very same bytes.
"""

import hashlib
import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["exact_core.formats"]):
    from boinc_app.sample_jobs import sample_round, sample_training
    from exact_core.errors import FormatError
    from exact_core.federated.round import verify_round_result
    from exact_core.federated.round_files import read_round_result, write_round_result
    from exact_core.formats.document import digest_of
    from exact_core.formats.job import read_job
    from exact_core.formats.pack import read_pack
    from exact_core.formats.result import Trained, read_result, write_result
    from exact_core.kernel import hexfloat
    from exact_core.training.evaluation import evaluate
from exact_core.training.network import build_network

(JOB_FILE, PACK_FILE), (ROUND_FILE, SILO_FILE) = sample_training(), sample_round()
JOB, PACK = read_job(JOB_FILE), read_pack(PACK_FILE)


def sealed(body):
    """Anyone can work out the checksum, so it must not stop the fuzzer."""
    return body + f"sha256 {hashlib.sha256(body).hexdigest()}\n".encode()


@atheris.instrument_func
def hexfloats(text):
    for count in {0, 1, text.count(b" ") + 1, text.count(b" ") + 2}:
        try:
            values = hexfloat.decode(text, count)
        except ValueError:
            continue
        assert hexfloat.encode(values) == text


def result(body):
    with suppress(FormatError):
        found = read_result(sealed(body), digest_of(JOB_FILE), JOB.genome)
        assert write_result(found, digest_of(JOB_FILE), JOB.genome) == sealed(body)
        if isinstance(found, Trained):  # The validator then gives these weights to the kernel.
            network = build_network(JOB.genome, found.weights, JOB.hyperparameters, PACK.scales)
            evaluate(network, PACK.validation)


def round_result(body):
    with suppress(FormatError):
        found = read_round_result(sealed(body), ROUND_FILE)
        assert write_round_result(found, ROUND_FILE) == sealed(body)
        verify_round_result(sealed(body), ROUND_FILE, SILO_FILE)


def overrun(_):
    """Reads past a buffer inside the kernel, to show that the sanitizer would notice."""
    import ctypes

    values = ctypes.create_string_buffer(64)
    hexfloat.all_finite(
        memoryview((ctypes.c_char * 128).from_address(ctypes.addressof(values))).cast("B").cast("f")
    )


if __name__ == "__main__":
    targets = {target.__name__: target for target in (hexfloats, result, round_result, overrun)}
    atheris.Setup([sys.argv[0], *sys.argv[2:]], targets[sys.argv[1]])
    atheris.Fuzz()
