#!/bin/sh
# Installs, on Debian or Ubuntu, every program that CI's tests and `make app` use. Run it as root.
# With --cross, it adds what building and testing for ARM and Windows needs.
set -eu

export DEBIAN_FRONTEND=noninteractive
apt-get update --quiet
apt-get install --quiet --yes --no-install-recommends \
    build-essential git pkg-config \
    mariadb-server libmariadb-dev \
    openmpi-bin \
    boinc-client libboinc-app-dev zlib1g-dev \
    clang libclang-rt-dev qemu-user \
    pocl-opencl-icd oclgrind \
    chromium fonts-dejavu-core \
    dataset-fashion-mnist

if [ "${1-}" = --cross ]; then
    apt-get install --quiet --yes --no-install-recommends \
        gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user-static \
        gcc-mingw-w64-x86-64-win32 wine wine64
fi
