#!/bin/sh
# Installs, on Debian or Ubuntu, every program that the tests and `make app` use. Run it as root.
set -eu

export DEBIAN_FRONTEND=noninteractive
apt-get update --quiet
apt-get install --quiet --yes --no-install-recommends \
    build-essential git pkg-config \
    mariadb-server libmariadb-dev \
    openmpi-bin \
    boinc-client libboinc-app-dev zlib1g-dev \
    chromium fonts-dejavu-core \
    dataset-fashion-mnist
